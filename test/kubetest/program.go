package kubetest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
)

const (
	apiServer         = "kube-apiserver"
	controllerManager = "kube-controller-manager"
)

// An installer puts a program somewhere under cache, unless it is there already, and returns its path.
type installer func(ctx context.Context, cache string) (string, error)

var installers = map[string]installer{
	apiServer: installAPIServer, controllerManager: installControllerManager, "etcd": installEtcd, "helm": installHelm, "promtool": installPromtool,
}

// Program returns the path of "kube-apiserver", "kube-controller-manager", "etcd", "helm" or "promtool": the one on the PATH,
// or else one that it installs in the user's cache. For kube-apiserver and etcd, KUBEBUILDER_ASSETS comes before both.
func Program(ctx context.Context, name string) (string, error) {
	install, known := installers[name]
	if !known {
		return "", fmt.Errorf("cannot provide %q; ask for kube-apiserver, kube-controller-manager, etcd, helm or promtool", name)
	}
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" && (name == apiServer || name == "etcd") {
		return exec.LookPath(filepath.Join(assets, name))
	}
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	path, err := inCache(ctx, install)
	if err != nil {
		return "", fmt.Errorf("install %s (or put one on the PATH): %w", name, err)
	}
	return path, nil
}

func inCache(ctx context.Context, install installer) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "tenure")
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return "", err
	}
	// go test runs several packages at once, and each may get here.
	lock, err := fileutil.LockFile(filepath.Join(cache, "install.lock"), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	path, err := install(ctx, cache)
	if err != nil {
		return "", err
	}
	return exec.LookPath(path)
}
