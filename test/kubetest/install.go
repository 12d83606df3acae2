package kubetest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	apiServerPackage = "kubernetes-server=1.34"
	etcdPackage      = "etcd=3.4"
	envtestVersion   = "1.34.x"
	envtestTool      = "sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.1"
	helmPackage      = "kubernetes-helm=4.2"
	helmTool         = "helm.sh/helm/v4/cmd/helm@v4.2.4"
)

var errNoConda = errors.New("micromamba is not on the PATH")

func installAPIServer(ctx context.Context, cache string) (string, error) {
	return fromCondaOrEnvtest(ctx, cache, apiServerPackage, apiServer)
}

func installEtcd(ctx context.Context, cache string) (string, error) {
	return fromCondaOrEnvtest(ctx, cache, etcdPackage, "etcd")
}

func fromCondaOrEnvtest(ctx context.Context, cache, pkg, program string) (string, error) {
	if path, err := fromConda(ctx, cache, pkg, program); !errors.Is(err, errNoConda) {
		return path, err
	}
	assets, err := output(exec.CommandContext(ctx, "go", "run", envtestTool,
		"use", envtestVersion, "--bin-dir", filepath.Join(cache, "envtest"), "--print", "path"))
	return filepath.Join(assets, program), err
}

// installControllerManager needs conda-forge, since envtest's assets have no controller manager.
func installControllerManager(ctx context.Context, cache string) (string, error) {
	return fromConda(ctx, cache, apiServerPackage, controllerManager)
}

func installHelm(ctx context.Context, cache string) (string, error) {
	if path, err := fromConda(ctx, cache, helmPackage, "helm"); !errors.Is(err, errNoConda) {
		return path, err
	}
	path := filepath.Join(cache, filepath.Base(helmTool), "helm")
	if found(path) {
		return path, nil
	}
	cmd := exec.CommandContext(ctx, "go", "install", helmTool)
	cmd.Env = append(os.Environ(), "GOBIN="+filepath.Dir(path))
	_, err := output(cmd)
	return path, err
}

// installPromtool unpacks Debian's or Ubuntu's package, since conda-forge's prometheus comes without it.
func installPromtool(ctx context.Context, cache string) (string, error) {
	path := filepath.Join(cache, "promtool")
	if found(path) {
		return path, nil
	}
	if !found("apt-get") {
		return "", errors.New("it comes with Prometheus, and only apt-get can fetch it for you")
	}
	scratch, err := os.MkdirTemp(cache, "apt")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	// With package lists of its own, apt-get needs no root. Older releases have no separate package.
	cmd := exec.CommandContext(ctx, "sh", "-ec", `
		mkdir -p lists/partial
		apt() { apt-get -qq -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" "$@"; }
		apt update
		apt download promtool || apt download prometheus
		dpkg-deb --extract ./*.deb .`)
	cmd.Dir = scratch
	if _, err := output(cmd); err != nil {
		return "", err
	}
	return path, os.Rename(filepath.Join(scratch, "usr/bin/promtool"), path)
}

func fromConda(ctx context.Context, cache, pkg, program string) (string, error) {
	prefix := filepath.Join(cache, strings.ReplaceAll(pkg, "=", "-"))
	path := filepath.Join(prefix, "bin", program)
	if found(path) {
		return path, nil
	}
	if !found("micromamba") {
		return "", errNoConda
	}
	_, err := output(exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", pkg))
	return path, err
}

func found(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd.Args[0], err, stderr.String())
	}
	return strings.TrimSpace(string(out)), nil
}
