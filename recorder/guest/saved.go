package guest

// Most of an emulated boot is the same every time. So a guest is saved in the cache at the moment when its
// init asks what to do, before it has seen a disk or a file of the host's, and later guests start from there.

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	savedPrefix = "saved-guest-"
	savedFile   = "state"
	// mostSaved of them are kept, of about 150 MB each.
	mostSaved = 16
)

// savedName changes with all that a saved guest depends on. What stands behind its devices may differ.
func (s machineSpec) savedName() string {
	sum := sha256.New()
	fmt.Fprintln(sum, fingerprint(slices.Concat([]string{s.qemu, s.kernel.image, s.init}, s.bootModuleFiles())...), processors())
	for i, arg := range s.arguments {
		if arg == "-device" {
			fmt.Fprintln(sum, s.arguments[i+1])
		}
	}
	return fmt.Sprintf("%s%.8x", savedPrefix, sum.Sum(nil))
}

// bootSaved fails if there is no such guest. One that does not start is removed, since it may be damaged.
func (s machineSpec) bootSaved(ctx context.Context) (*machine, error) {
	cache, err := cacheDir()
	if err != nil {
		return nil, err
	}
	home := filepath.Join(cache, s.saveAs)
	if s.restore, err = os.Open(filepath.Join(home, savedFile)); err != nil {
		return nil, err
	}
	defer s.restore.Close()
	_ = os.Chtimes(home, time.Time{}, time.Now()) // It only keeps it longer.
	m, err := s.boot(ctx, accelTCG, bootTimeout)
	if err != nil && ctx.Err() == nil {
		err = errors.Join(err, os.RemoveAll(home))
	}
	return m, err
}

// forgetSaved makes room, by removing the guests that were used the longest ago.
func forgetSaved(cache string) {
	names, _ := fs.Glob(os.DirFS(cache), savedPrefix+"*")
	used := map[string]time.Time{}
	for _, name := range names {
		if info, err := os.Stat(filepath.Join(cache, name)); err == nil {
			used[name] = info.ModTime()
		}
	}
	slices.SortFunc(names, func(a, b string) int { return used[b].Compare(used[a]) })
	for _, name := range names[min(len(names), mostSaved-1):] {
		_ = os.RemoveAll(filepath.Join(cache, name)) // Another run may be at it too.
	}
}

// monitor speaks QEMU's machine protocol. Its waits end with QEMU, whose boot has a deadline.
type monitor struct {
	conn    net.Conn
	replies *json.Decoder
}

// converse accepts QEMU's monitor, and has the guest run once it is restored, or saved by work.
func converse(l net.Listener, work func(monitor)) error {
	conn, err := l.Accept()
	if err != nil {
		return err
	}
	defer conn.Close()
	m := monitor{conn, json.NewDecoder(conn)}
	if _, err := m.execute("qmp_capabilities", nil); err != nil {
		return err
	}
	work(m)
	if _, err := m.outwait("query-status", "inmigrate", "finish-migrate"); err != nil {
		return err
	}
	_, err = m.execute("cont", nil)
	return err
}

// execute returns the status that the reply has, if any.
func (m monitor) execute(command string, arguments json.RawMessage) (status string, err error) {
	err = json.NewEncoder(m.conn).Encode(struct {
		Execute   string          `json:"execute"`
		Arguments json.RawMessage `json:"arguments,omitempty"`
	}{command, arguments})
	for err == nil {
		// The greeting and events have neither.
		var reply struct {
			Return *struct{ Status string }
			Error  *struct{ Desc string }
		}
		if err = m.replies.Decode(&reply); reply.Return != nil {
			return reply.Return.Status, nil
		} else if reply.Error != nil {
			err = errors.New(reply.Error.Desc)
		}
	}
	return "", fmt.Errorf("QEMU's %s: %w", command, err)
}

// outwait repeats a query while it has one of these answers, and returns the next.
func (m monitor) outwait(query string, passing ...string) (string, error) {
	for ; ; time.Sleep(5 * time.Millisecond) {
		if status, err := m.execute(query, nil); err != nil || !slices.Contains(passing, status) {
			return status, err
		}
	}
}

// save may fail, as on a full disk. The guest goes on then, and the next one boots in full.
func (m monitor) save(name string) {
	_, _ = cached(name, func(dir string) error {
		forgetSaved(filepath.Dir(dir))
		uri, err := json.Marshal("exec:exec cat >" + shellWord(filepath.Join(dir, savedFile)))
		_, stopErr := m.execute("stop", nil)
		_, speedErr := m.execute("migrate-set-parameters", []byte(`{"max-bandwidth": 100000000000}`))
		_, startErr := m.execute("migrate", fmt.Appendf(nil, `{"uri": %s}`, uri))
		if err := errors.Join(err, stopErr, speedErr, startErr); err != nil {
			return err
		}
		if status, err := m.outwait("query-migrate", "setup", "active", "device"); status != "completed" {
			return errors.Join(errors.New(status), err)
		}
		return nil
	})
}
