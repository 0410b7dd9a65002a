package bundle

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/stampede/stampede/spec"
)

// surroundings is what a run's flags and commands use of the machine on which they ran.
type surroundings struct {
	run spec.Run
	// folder is the current one, which the scratch folder stands for.
	folder string
	// Outside lists the devices, images and servers that lie elsewhere. The script's user must name each.
	Outside []string
	// Scripts are copied from the folder. Blanks are made anew there, as zeros, and Missing are left to the user.
	Scripts, Missing []string
	Blanks           []blank
	// PlanFiles are copied from the plan's folder.
	PlanFiles []string
}

type blank struct {
	Name      string
	SizeBytes int64
}

// A file up to maxScriptBytes may be a script, and one from leastImageBytes is taken for a volume.
const maxScriptBytes, leastImageBytes = 16 << 20, 1 << 20

var (
	pathWord     = regexp.MustCompile(`[^\s'"=,;:&|<>()$]+`)
	planFileWord = regexp.MustCompile(`(?:\$\{?STAMPEDE_PLAN_DIR\}?|\$\(dirname "?\$0"?\))"?/([^\s'";&|<>()]+)`)
	harmlessNode = regexp.MustCompile(`^/dev/(null|zero|u?random|std(in|out|err)|fd/.*|fuse|kvm|tty|shm(/.*)?|.*-control|mapper/control)$`)
	systemFolder = regexp.MustCompile(`^/(usr|bin|sbin|lib\w*|etc|proc|sys)/`)
	// guestDiskName also matches the devices that a kernel numbers in the order that they appear.
	guestDiskName = regexp.MustCompile(`\bvd[a-np-z]\b|\bvd[a-z]?[\[{*?$]|/dev/(?:vdo\b|sd[a-z]|dm-|(?:nvme|bcache|loop|nbd|ublk[bc]|z?ram|nullb|drbd|pmem)[\d\[{*?$])`)
)

func commandsOf(r spec.Run) []string {
	all := slices.Concat([]string{r.Setup, r.ResetCommand, r.Server, r.CrashCommand, r.RecoverCommand, r.SnapshotCommand}, r.During)
	return slices.DeleteFunc(all, func(command string) bool { return command == "" })
}

func survey(r spec.Run, sizeBytes int64) (*surroundings, error) {
	folder, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	s := &surroundings{run: r, folder: folder}
	for _, address := range r.Addresses() {
		s.addAddress(address, sizeBytes)
	}
	if r.Base != "" && r.Base != spec.BaseZeros && !strings.Contains(r.ResetCommand, filepath.Base(r.Base)) {
		s.addOutside(r.Base)
	}
	if _, inside := s.local(r.Storage); r.Storage != "" && !inside {
		s.addOutside(r.Storage)
	}
	for _, command := range commandsOf(r) {
		command = s.expand(command)
		s.addPlanFiles(command)
		for _, word := range pathWord.FindAllString(strings.NewReplacer("$PWD/", "", "${PWD}/", "").Replace(command), -1) {
			s.addWord(word)
		}
	}
	return s, nil
}

// expand puts in the values of the plan's variables.
func (s *surroundings) expand(command string) string {
	for _, v := range s.run.Plan.Variables {
		command = regexp.MustCompile(`\$\{`+regexp.QuoteMeta(v.Name)+`\}|\$`+regexp.QuoteMeta(v.Name)+`\b`).ReplaceAllLiteralString(command, v.Value)
	}
	return command
}

// local gives a path from the folder, and reports whether it lies there.
func (s *surroundings) local(path string) (string, bool) {
	if filepath.IsAbs(path) && s.folder != "/" {
		path = strings.TrimPrefix(path, s.folder+"/")
	}
	return filepath.Clean(path), filepath.IsLocal(path)
}

func addOnce(list *[]string, item string) {
	if !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
}

func (s *surroundings) addOutside(name string) { addOnce(&s.Outside, name) }

// addAddress leaves a target as it is only if it is sure to be the script's own.
func (s *surroundings) addAddress(address string, sizeBytes int64) {
	r := s.run
	name, inside := s.local(address)
	switch isURI := strings.Contains(address, ":"); {
	case !r.External() || r.InGuest():
	case r.Server != "" && !r.AllowServed && len(r.Via) == 0 && (isURI || inside):
	case isURI || !inside || len(r.Via) > 0:
		s.addOutside(address)
	case r.ResetCommand == "":
		s.Blanks = append(s.Blanks, blank{name, sizeBytes})
	}
}

func (s *surroundings) addWord(word string) {
	name, inside := s.local(word)
	info, err := os.Stat(word)
	isFile := err == nil && info.Mode().IsRegular()
	isScript := isFile && (info.Mode()&0o111 != 0 || slices.Contains([]string{".sh", ".py", ".pl"}, filepath.Ext(word)))
	switch {
	case slices.Contains(s.Outside, word) || slices.ContainsFunc(s.Blanks, func(b blank) bool { return b.Name == name }):
	case !inside && s.run.InGuest():
	case !inside:
		device := strings.HasPrefix(word, "/dev/") && !harmlessNode.MatchString(word)
		if device || isFile && !isScript && !systemFolder.MatchString(word) && filepath.Ext(word) != ".so" {
			s.addOutside(word)
		}
	case !isFile:
	case isScript && info.Size() <= maxScriptBytes:
		addOnce(&s.Scripts, name)
	case strings.Contains(s.expand(s.run.ResetCommand), filepath.Base(name)):
	case s.run.ResetCommand == "" && !isScript && info.Size() >= leastImageBytes:
		s.Blanks = append(s.Blanks, blank{name, info.Size()})
	default:
		// It may be a key, or the server's own output.
		addOnce(&s.Missing, name)
	}
}

// addPlanFiles finds the files that a command or a script names in the plan's folder. The rest of that folder may be private.
func (s *surroundings) addPlanFiles(command string) {
	for _, match := range planFileWord.FindAllStringSubmatch(command, -1) {
		name := filepath.Clean(match[1])
		if s.run.Plan.Dir == "" || slices.Contains(s.PlanFiles, name) {
			continue
		}
		path := filepath.Join(s.run.Plan.Dir, name)
		info, err := os.Stat(path)
		if err != nil || !filepath.IsLocal(name) || info.Size() > maxScriptBytes || name == "." {
			addOnce(&s.Missing, filepath.Join("$STAMPEDE_PLAN_DIR", name))
			continue
		}
		s.PlanFiles = append(s.PlanFiles, name)
		script, _ := os.ReadFile(path) // A folder names nothing.
		s.addPlanFiles(s.expand(string(script)))
	}
}

// namesGuestDisk reports whether a command relies on a name that only a guest is sure to give. Elsewhere that may be the user's own disk.
func (s *surroundings) namesGuestDisk() bool {
	texts := slices.Concat(commandsOf(s.run), s.run.Addresses())
	for _, name := range s.Scripts {
		script, _ := os.ReadFile(name) // Its copy reports any error.
		texts = append(texts, string(script))
	}
	for _, name := range s.PlanFiles {
		_ = filepath.WalkDir(filepath.Join(s.run.Plan.Dir, name), func(path string, _ fs.DirEntry, _ error) error { // As above.
			script, _ := os.ReadFile(path)
			if filepath.Ext(path) != ".toml" {
				texts = append(texts, string(script))
			}
			return nil
		})
	}
	return slices.ContainsFunc(texts, guestDiskName.MatchString)
}

// Variables are the plan's that commands see.
func (s *surroundings) Variables() []spec.Variable {
	return slices.DeleteFunc(slices.Clone(s.run.Plan.Variables), func(v spec.Variable) bool { return !spec.IsEnvironment(v.Name) })
}

func (s *surroundings) copyFiles(dir string) (err error) {
	for _, name := range s.Scripts {
		err = errors.Join(err, copyTree(filepath.Join(dir, "files", name), name))
	}
	if s.run.Plan.Name == "" {
		return err
	}
	for _, name := range s.PlanFiles {
		err = errors.Join(err, copyTree(filepath.Join(dir, "plan", name), filepath.Join(s.run.Plan.Dir, name)))
	}
	plan := "# The variables under which the bug was found\n[vary]\n"
	for _, v := range s.Variables() {
		value, _ := json.Marshal(v.Value) // Every string has a form, which is TOML's too.
		plan += fmt.Sprintf("%s = [%s]\n", v.Name, value)
	}
	return errors.Join(err, os.MkdirAll(filepath.Join(dir, "plan"), 0o777), os.WriteFile(filepath.Join(dir, "plan", "variables.toml"), []byte(plan), 0o666))
}

// copyTree copies a file or a folder, without any plans in it.
func copyTree(to, from string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || path != from && filepath.Ext(path) == ".toml" {
			return err
		}
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		copied := filepath.Join(to, strings.TrimPrefix(path, from))
		return errors.Join(os.MkdirAll(filepath.Dir(copied), 0o777), os.WriteFile(copied, content, info.Mode().Perm()|0o600))
	})
}
