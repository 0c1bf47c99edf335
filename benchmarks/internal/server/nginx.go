package server

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"text/template"

	"github.com/tiercache/tiercache/internal/test/redisproc"
)

// ErrNoNginx means that there is no nginx program to run.
var ErrNoNginx = errors.New("nginx was not found")

// findNginx returns the path of the program that TIERCACHE_NGINX names, or else of nginx.
func findNginx() (string, error) {
	named := os.Getenv("TIERCACHE_NGINX")
	path, err := exec.LookPath(cmp.Or(named, "nginx"))
	if err != nil && named == "" {
		path, err = exec.LookPath("/usr/sbin/nginx") // often on no PATH but root's
	}
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrNoNginx, err)
	}
	return path, nil
}

// NginxVersion returns the version that StartNginx would run, such as "nginx 1.22.1".
func NginxVersion(ctx context.Context) (string, error) {
	path, err := findNginx()
	if err != nil {
		return "", err
	}
	out, err := exec.CommandContext(ctx, path, "-v").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s -v: %w", path, err)
	}
	version, ok := strings.CutPrefix(strings.TrimSpace(string(out)), "nginx version: ")
	if !ok {
		return "", fmt.Errorf("%s is not nginx: its version is %.80q", path, out)
	}
	return strings.Replace(version, "/", " ", 1), nil
}

// Nginx is a caching proxy, with its files in a temporary directory.
type Nginx struct {
	Addr string

	dir         string
	stopProcess func()
	releasePort func()
}

// StartNginx returns once nginx listens in front of the HTTP server at the address
// origin. nginx exits if ctx ends.
func StartNginx(ctx context.Context, origin string) (*Nginx, error) {
	path, err := findNginx()
	if err != nil {
		return nil, err
	}
	var n Nginx
	if n.dir, err = os.MkdirTemp("", "nginx-"); err != nil {
		return nil, err
	}
	n.releasePort, err = redisproc.OnFreePort(func(port int) (err error) {
		n.Addr = redisproc.Addr(port)
		if err := n.writeConfig(origin); err != nil {
			return err
		}
		n.stopProcess, err = startProcess(ctx, "start worker processes", path, "-p", n.dir, "-c", "nginx.conf", "-e", "stderr")
		return err
	})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(n.dir))
	}
	return &n, nil
}

// Stop ends nginx, waits for it, and removes its files.
func (n *Nginx) Stop() {
	n.stopProcess()
	n.releasePort()
	_ = os.RemoveAll(n.dir)
}

var (
	//go:embed nginx.conf
	nginxConfigText string
	nginxConfig     = template.Must(template.New("nginx.conf").Parse(nginxConfigText))
)

func (n *Nginx) writeConfig(origin string) error {
	owner, err := workerUser()
	if err != nil {
		return err
	}
	var text bytes.Buffer
	values := struct {
		Addr, Origin, User string
		Workers            int
	}{n.Addr, origin, owner, runtime.GOMAXPROCS(0)}
	if err := nginxConfig.Execute(&text, values); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(n.dir, "nginx.conf"), text.Bytes(), 0o600)
}

// workerUser returns the arguments of nginx's user directive, or "" if none is needed.
// Under root, the workers would by default be a user who cannot enter the temporary
// directory.
func workerUser() (string, error) {
	if os.Geteuid() != 0 {
		return "", nil
	}
	group, err := user.LookupGroupId(strconv.Itoa(os.Getegid()))
	if err != nil {
		return "", err
	}
	return "root " + group.Name, nil
}
