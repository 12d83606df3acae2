package servercmd

import (
	"log/slog"
	"os"
	"strings"
	"testing"
)

func TestStandardCollector(t *testing.T) {
	const all = "OTEL_EXPORTER_OTLP_ENDPOINT=all "
	for variables, want := range map[string]string{
		"":  "",
		all: "all",
		all + "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=traces": "traces",
		all + "OTEL_EXPORTER_OTLP_PROTOCOL=grpc":          "all",
		all + "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf": "",
		all + "OTEL_SDK_DISABLED=true":                    "",
		all + "OTEL_TRACES_EXPORTER=none":                 "",
	} {
		t.Run(variables, func(t *testing.T) {
			for _, inherited := range os.Environ() {
				if name, _, _ := strings.Cut(inherited, "="); strings.HasPrefix(name, "OTEL_") {
					t.Setenv(name, "")
				}
			}
			for variable := range strings.FieldsSeq(variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			if got := standardCollector(slog.New(slog.DiscardHandler)); got != want {
				t.Errorf("collector = %q, want %q", got, want)
			}
		})
	}
}
