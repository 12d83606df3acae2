package auth

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenure-cp/tenure/server/internal/reload"
)

const defaultAudience = "tenure"

// rights is the content of an --auth-config file.
type rights struct {
	tokens      tokens
	reviewer    *reviewer              // nil unless the file has "kubernetes"
	permissions map[string]permissions // by the caller's name
}

// loader reads one version of the file.
type loader struct {
	Config
	read       reload.ReadFunc
	rights     *rights
	tokenNames map[string]bool
}

func loadRights(cfg Config, read reload.ReadFunc) (*rights, error) {
	l := loader{Config: cfg, read: read, rights: &rights{permissions: map[string]permissions{}}, tokenNames: map[string]bool{}}
	if err := l.load(); err != nil {
		return nil, fmt.Errorf("--auth-config %s: %w", cfg.File, err)
	}
	return l.rights, nil
}

func (l loader) load() error {
	data, err := l.read(l.File)
	if err != nil {
		return err
	}
	file, err := decodeFile(data)
	if err != nil {
		return err
	}
	top := place{line: 1}
	for i, token := range file.Tokens {
		if err := l.addToken(token.value, top.field("tokens", 0).item(i, token.line)); err != nil {
			return err
		}
	}
	if file.Kubernetes.line != 0 {
		if err := l.addReviewer(file.Kubernetes.value, top.field("kubernetes", file.Kubernetes.line)); err != nil {
			return err
		}
	}
	if len(file.Bindings) == 0 {
		return top.field("bindings", 0).errorf("is required; without any, nobody could do anything")
	}
	for i, binding := range file.Bindings {
		if err := l.addBinding(binding.value, top.field("bindings", 0).item(i, binding.line)); err != nil {
			return err
		}
	}
	return nil
}

func (l loader) addToken(token tokenSection, at place) error {
	name := token.Name.value
	nameAt, fileAt := at.field("name", token.Name.line), at.field("file", token.File.line)
	switch {
	case name == "":
		return nameAt.errorf("is required; name the caller that has the token")
	case l.tokenNames[name]:
		return nameAt.errorf("is the name of an earlier token; put a caller's tokens into one file, one to a line")
	case token.File.value == "":
		return fileAt.errorf("is required; give the path of a file that holds the token")
	}
	l.tokenNames[name] = true
	data, err := l.read(l.resolve(token.File.value))
	if err != nil {
		// The path is left out, in case the token itself was written in its place.
		return fileAt.errorf("cannot be read (%v); give a path, absolute or from this file's directory", withoutPath(err))
	}
	if err := l.rights.tokens.add(tokenPrefix+name, data); err != nil {
		return fileAt.errorf("%v", err)
	}
	return nil
}

func (l loader) addReviewer(section kubernetesSection, at place) error {
	audiences, err := section.Audiences.parse(at, "audiences", nonEmptyName)
	if err != nil {
		return err
	}
	if audiences == nil {
		audiences = names{defaultAudience}
	}
	cluster, err := l.cluster(section.Kubeconfig)
	if err == nil {
		l.rights.reviewer, err = newReviewer(cluster, audiences, l.Logger)
	}
	if err != nil {
		return at.field("kubeconfig", section.Kubeconfig.line).errorf("leads to no cluster (%v); give a kubeconfig's path, or leave it out in a pod", err)
	}
	return nil
}

func (l loader) cluster(kubeconfig located[string]) (*rest.Config, error) {
	if kubeconfig.line == 0 {
		return rest.InClusterConfig()
	}
	path := l.resolve(kubeconfig.value)
	if _, err := l.read(path); err != nil { // so that it is watched
		return nil, err
	}
	loaded, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, err
	}
	return clientcmd.NewDefaultClientConfig(*loaded, nil).ClientConfig()
}

// resolve takes a relative path as from the directory of the file.
func (l loader) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(l.File), path)
}

func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}
