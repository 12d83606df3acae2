package server

import (
	"errors"
	"strings"
	"testing"
)

func TestEtcdVersions(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"2.3.8", "3.3.27", "3.4.16", "3.4.23", "3.4.35", "3.5.0", "3.5.13", "3.5.17"} {
		if _, err := checkEtcdVersion(version); !errors.Is(err, errUnsafeEtcd) {
			t.Errorf("%s gave %v, want a refusal", version, err)
		}
	}
	for version, advice := range map[string]string{
		"3.4.36": "upgrade to 3.4.42", "3.5.18": "upgrade to 3.5.28", "3.6.0-rc.1": "upgrade to 3.6.9", "3.6.8": "upgrade to 3.6.9",
		"": "cannot tell", "main": "cannot tell",
		"3.4.42": "", "3.5.28": "", "3.6.9": "", "3.7.0": "", "3.10.0": "", "4.0.0": "",
	} {
		warning, err := checkEtcdVersion(version)
		if err != nil || !strings.Contains(warning, advice) || (warning == "") != (advice == "") {
			t.Errorf("%q gave the warning %q and %v, want %q", version, warning, err, advice)
		}
	}
}
