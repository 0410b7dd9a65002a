// Package plan reads runs from TOML files.
//
// A key is a flag's name. Under [vary], a name in capitals is an environment
// variable of every command, and any other is a flag. A plan is code that its
// user chose to run, like a Makefile.
package plan

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stampede/stampede/spec"
)

// maxBytes is far above any plan that a person writes.
const maxBytes = 64 << 10

// Plan is a run with choices.
type Plan struct {
	// Name is as it was given to Load, and Summary the comment on the first line.
	Name, Summary string
	// Text is the whole file.
	Text    string
	Shipped bool
	// Needs lists the programs that the commands run.
	Needs []string
	// Fixed has the keys above [vary], each with one Value.
	Fixed, Vary []Variable
}

// Variable is a key with the values that it may take.
type Variable struct {
	Name   string
	Values []Value
	line   int
}

// Value has a text for each time that a flag is given. With none, the flag is left out.
type Value []string

// String is the value as --set takes it.
func (v Value) String() string { return strings.Join(v, ",") }

// Load reads a file, or else the shipped plan of that name.
func Load(name string) (*Plan, error) {
	p := &Plan{Name: name, Shipped: isShipped(name)}
	var file fs.File
	var err error
	if p.Shipped {
		file, err = openShipped(name)
	} else if file, err = os.Open(name); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no file or shipped plan %q%s `stampede plans` lists those", name, suggest(strings.ToLower(name), Names()))
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := p.read(file); err != nil {
		return nil, fmt.Errorf("plan %s: %w", name, err)
	}
	return p, nil
}

// Dir is the plan's folder. For a shipped plan that has scripts, they are put into the user's cache.
func (p *Plan) Dir() (string, error) {
	switch {
	case !p.Shipped:
		return filepath.Abs(filepath.Dir(p.Name))
	case strings.Contains(p.Text, "STAMPEDE_PLAN_DIR"):
		return unpackShipped(p.Name)
	}
	return "", nil
}

// SQL reports whether the plan is for a database.
func (p *Plan) SQL() bool {
	return slices.ContainsFunc(slices.Concat(p.Fixed, p.Vary), func(v Variable) bool { return v.Name == "dsn" })
}

func (p *Plan) read(file io.Reader) error {
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if err != nil {
		return err
	} else if len(content) > maxBytes {
		return fmt.Errorf("it is over the limit of %d KiB", maxBytes>>10)
	}
	// TOML keeps the line ends within a long string, and a shell takes CR for a letter.
	p.Text = strings.ReplaceAll(string(content), "\r\n", "\n")
	if first, _, _ := strings.Cut(strings.TrimSpace(p.Text), "\n"); strings.HasPrefix(first, "#") {
		p.Summary = strings.TrimSpace(first[1:])
	}
	var top map[string]toml.Primitive
	meta, err := toml.Decode(p.Text, &top)
	if syntax, ok := errors.AsType[toml.ParseError](err); ok {
		return fmt.Errorf("line %d: %s", syntax.Position.Line, syntax.Message)
	} else if err != nil {
		return err
	}
	var vary map[string]toml.Primitive
	for _, key := range meta.Keys() {
		isVary := strings.EqualFold(key[0], "vary")
		switch {
		case isVary && (meta.PrimitiveDecode(top[key[0]], &vary) != nil || len(key) == 1 && meta.Type(key...) != "Hash"):
			err = fmt.Errorf("line %d: vary is a table: write [vary] on a line of its own", lineOf(&meta, top[key[0]]))
		case !isVary:
			err = p.addFixed(&meta, strings.ToLower(key[0]), top[key[0]])
		case len(key) > 1:
			err = p.addVaried(&meta, key[1], vary[key[1]])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) addFixed(meta *toml.MetaData, name string, raw toml.Primitive) error {
	v := Variable{Name: name, Values: make([]Value, 1), line: lineOf(meta, raw)}
	if meta.PrimitiveDecode(raw, &v.Values[0]) != nil {
		return v.errorf("it takes a text, a number, true or false, or a list of those; the only table is [vary]")
	} else if name == "needs" {
		p.Needs = append(p.Needs, v.Values[0]...)
		return nil
	}
	return p.add(&p.Fixed, v)
}

var environmentName = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)

func (p *Plan) addVaried(meta *toml.MetaData, name string, raw toml.Primitive) error {
	v := Variable{Name: name, line: lineOf(meta, raw)}
	switch {
	case meta.PrimitiveDecode(raw, &v.Values) != nil || len(v.Values) == 0:
		return v.errorf("under [vary] it takes a list of one or more values, such as [1, 2]; any other key belongs above [vary]")
	case !spec.IsEnvironment(name):
		v.Name = strings.ToLower(name)
	case !environmentName.MatchString(name):
		return v.errorf("an environment variable's name has only capitals, digits and _")
	}
	for i, value := range v.Values {
		v.Values[i] = slices.DeleteFunc(value, func(text string) bool { return text == "" })
	}
	return p.add(&p.Vary, v)
}

func (p *Plan) add(to *[]Variable, v Variable) error {
	for _, other := range slices.Concat(p.Fixed, p.Vary) {
		if other.Name == v.Name {
			return v.errorf("line %d gives it too", other.line)
		}
	}
	*to = append(*to, v)
	return nil
}

func (v Variable) errorf(format string, values ...any) error {
	return fmt.Errorf("line %d: %.60q: %w", v.line, v.Name, fmt.Errorf(format, values...))
}

// UnmarshalTOML takes a single value, or a list of them.
func (v *Value) UnmarshalTOML(decoded any) error {
	list, isList := decoded.([]any)
	if !isList {
		list = []any{decoded}
	}
	for _, item := range list {
		switch item := item.(type) {
		case string:
			*v = append(*v, item)
		case int64:
			*v = append(*v, strconv.FormatInt(item, 10))
		case bool:
			*v = append(*v, strconv.FormatBool(item))
		default:
			return errors.ErrUnsupported
		}
	}
	return nil
}

// refuser fails to decode, since the library tells a key's line only in an error.
type refuser struct{}

func (*refuser) UnmarshalTOML(any) error { return errors.ErrUnsupported }

func lineOf(meta *toml.MetaData, raw toml.Primitive) int {
	refusal, _ := errors.AsType[toml.ParseError](meta.PrimitiveDecode(raw, new(refuser)))
	return refusal.Position.Line
}
