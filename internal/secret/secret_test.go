package secret

import (
	"strings"
	"testing"
)

func TestOnlyTheProgramIsShown(t *testing.T) {
	for command, want := range map[string]string{
		"nbdkit -f -U s file disk.img":   "nbdkit ...",
		" ./make-stack.sh\n":             "./make-stack.sh",
		"PGPASSWORD='two words' restore": "restore ...",
		`A=b B="c d" exec /bin/serve x`:  "/bin/serve ...",
		`KEY=two\ words serve`:           "sh ...",
		"KEY=$(echo a kumquat ) serve":   "sh ...",
		"KEY=kumquat; serve":             "sh ...",
		"postgres://u:kumquat@h":         "sh ...",
		"":                               "",
	} {
		if got := Program(command); got != want {
			t.Errorf("%q shows as %q, want %q", command, got, want)
		}
	}
}

func TestAServerCannotRepeatItsArguments(t *testing.T) {
	t.Setenv("KEY", "from-the-environment")
	for command, hidden := range map[string]string{
		"serve postgres://u:pa/ss@h":                "pa/ss",
		"serve -c 'password = x9'":                  "x9",
		"serve --object secret,id=k,data=bGV0bWU==": "bGV0bWU",
		"sshpass -p x serve":                        "x",
		"serve -pkumquat":                           "kumquat",
		"serve --accessKey=wJalr/K7MDENG+bPx":       "wJalr/K7MDENG+bPx",
		`serve '{"key":"kumquat"}'`:                 "kumquat",
		`serve "two words"`:                         "words",
		`serve --key "${KEY}"`:                      "from-the-environment",
		"PIN=4711 serve":                            "4711",
	} {
		if got := Arguments(command).Mask("serve: got " + hidden + "."); !strings.HasSuffix(got, ": got ***.") {
			t.Errorf("under %q the output is %q", command, got)
		}
	}
	const output = "nbdkit: -f at line 0 of profile.c, in go"
	if got := Arguments("/usr/bin/nbdkit -f -e 0 file; go on").Mask(output); got != output {
		t.Errorf("what is no secret became %q", got)
	}
}

func FuzzArguments(f *testing.F) {
	f.Add(`A='b c' serve -pd e://f:g@h "$I"`)
	f.Fuzz(func(t *testing.T, command string) {
		const value = "kumquat-4711"
		if command += " " + value; !strings.Contains(Program(command), value) && strings.Contains(Arguments(command).Mask(value), value) {
			t.Errorf("%q shows its last argument", command)
		}
	})
}
