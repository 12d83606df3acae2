package reload

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

func TestOnlyAStableValidFileIsTaken(t *testing.T) {
	path := filepath.Join(t.TempDir(), "number")
	write := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("1")
	v, err := New(func(read ReadFunc) (*int, error) {
		data, _ := read(path)
		n, err := strconv.Atoi(string(data))
		return &n, err
	})
	if err != nil {
		t.Fatal(err)
	}
	for i, step := range []struct {
		file string
		poll bool
		want int
	}{{"1", false, 1}, {"2", false, 1}, {"23", false, 1}, {"23", true, 23}, {"x", false, 23}, {"x", true, 23}, {"x", false, 23}, {"4", false, 23}, {"4", true, 4}} {
		write(step.file)
		poll := v.poll()
		if poll {
			_ = v.reload()
		}
		if poll != step.poll || *v.Get() != step.want {
			t.Errorf("look %d, at %q: due=%t with %d, want %t with %d", i, step.file, poll, *v.Get(), step.poll, step.want)
		}
	}
}
