package formats

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Settings say how a run was set up. They are stored as one JSON object of strings, under the keys in
// the tags, without the zero values. A list is joined by commas, and a key that ends in _ is a prefix:
// of a number from 1 for a list, and of a name for a map.
type Settings struct {
	// Plan names the plan that the run came from, and Variables are the values that it was given.
	Plan      string            `setting:"plan"`
	Variables map[string]string `setting:"var_"`

	// OffsetBytes and LengthBytes are the range of the target that the run was allowed.
	OffsetBytes int64 `setting:"offset_bytes"`
	LengthBytes int64 `setting:"length_bytes"`
	// Ops and Duration are the planned length of the run.
	Ops      int64         `setting:"ops"`
	Duration time.Duration `setting:"duration"`
	Idle     time.Duration `setting:"idle"`
	// MustComplete says that the run is no pass unless it made every crash and action that it
	// planned, and under the mixed workload a race. A log without it needs only one of each kind.
	MustComplete bool `setting:"must_complete"`
	// Skip lists what the workload was told to leave out.
	Skip []string `setting:"skip"`
	// IO is "direct" or "buffered", for a file or a device.
	IO   string `setting:"io"`
	Base string `setting:"base"`

	// The target's limits are 0 for a command that it does not offer. MaxIOBytes is 0 if none is known.
	MaxIOBytes      int64 `setting:"max_io_bytes"`
	MaxZeroBytes    int64 `setting:"max_zero_bytes"`
	MaxDiscardBytes int64 `setting:"max_discard_bytes"`
	// NoFlush says that an NBD server offered no flush.
	NoFlush bool `setting:"flush=none"`

	// KeepCommands says that the commands are whole. Otherwise each may be only its program's name.
	KeepCommands    bool     `setting:"keep_commands"`
	Server          string   `setting:"server"`
	CrashCommand    string   `setting:"crash_cmd"`
	RecoverCommand  string   `setting:"recover_cmd"`
	SnapshotCommand string   `setting:"snapshot_cmd"`
	ResetCommand    string   `setting:"reset_cmd"`
	SetupCommand    string   `setting:"setup_cmd"`
	During          []string `setting:"during_"`
	AllowServed     bool     `setting:"allow_served"`

	// Storage is the folder under the server. StorageFaults are those of that folder, or of the guest's disks.
	Storage       string   `setting:"storage"`
	StorageFaults []string `setting:"storage_faults"`
	// Guest says that the requests were made in a guest, so the target's name means nothing on the host.
	Guest bool `setting:"guest"`
	// DiskBytes has the size of each of the guest's disks.
	DiskBytes []int64 `setting:"disks"`
	// Links are each LISTEN=UPSTREAM.
	Links      []string `setting:"link_"`
	LinkFaults []string `setting:"link_faults"`

	// Isolation is the level of a SQL run's transactions.
	Isolation string `setting:"isolation"`
	// NotCommitted says that the user named errors that always mean a rollback.
	NotCommitted bool `setting:"not_committed"`
	// Initial is the first value of every register, as EDN text.
	Initial string `setting:"initial"`

	// Witness names the rule of which the log is a witness. Such a log is not replayed.
	Witness string `setting:"witness"`
	// ReducedFrom is the ID of the run of which the log is a reduced run. The fields after it say how that is replayed.
	ReducedFrom      string `setting:"reduced_from"`
	Rounds           int    `setting:"rounds"`
	RoundStrideBytes int64  `setting:"round_stride_bytes"`
	Unpaced          bool   `setting:"unpaced"`
	Places           int    `setting:"places"`
	Scripted         bool   `setting:"scripted"`
	Cut              string `setting:"cut"`
	// It failed in FailedReplays of the Replays that were made of it.
	Replays       int `setting:"replays"`
	FailedReplays int `setting:"failed_replays"`
	// These are for the tries of a reduction, and no stored run has them.
	NoRetries bool     `setting:"no_retries"`
	Thin      bool     `setting:"thin"`
	Scatter   []string `setting:"scatter"`
	ListCalls bool     `setting:"list_calls"`

	// Facts are only ever shown: what a server said of itself, and every stored text that no field can hold.
	Facts map[string]string
}

// A settingTag is the tag of a field of Settings. word is what a bool is stored as, if not "true".
type settingTag struct {
	key, word string
	prefix    bool
}

// settingTags are in the order of the fields.
var settingTags = func() (tags []settingTag) {
	for field := range reflect.TypeFor[Settings]().Fields() {
		key, word, _ := strings.Cut(field.Tag.Get("setting"), "=")
		tags = append(tags, settingTag{key, word, strings.HasSuffix(key, "_")})
	}
	return tags
}()

// Set enters one stored text: in the field that has its key, or else among the Facts.
func (s *Settings) Set(key, text string) {
	field := func(i int) any { return reflect.ValueOf(s).Elem().Field(i).Addr().Interface() }
	for i, tag := range settingTags {
		var entered bool
		if tag.prefix && strings.HasPrefix(key, tag.key) {
			entered = parseMember(key[len(tag.key):], text, field(i))
		} else if tag.key != "" && strings.EqualFold(key, tag.key) && !tag.prefix {
			entered = parseSetting(tag.word, text, field(i))
		}
		if entered {
			return
		}
	}
	if s.Facts == nil {
		s.Facts = map[string]string{}
	}
	s.Facts[key] = text
}

// parseSetting stores text through the pointer field, and reports whether that can hold it.
func parseSetting(word, text string, field any) bool {
	switch field := field.(type) {
	case *string:
		*field = text
		return true
	case *bool:
		*field = text == cmp.Or(word, "true")
		return *field || text == "false"
	case *[]string:
		*field = strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
		return true
	case *time.Duration:
		var err error
		*field, err = time.ParseDuration(text)
		return err == nil
	case *[]int64:
		var sizes []int64
		if json.Unmarshal([]byte("["+text+"]"), &sizes) != nil {
			return false
		}
		*field = sizes
		return true
	}
	return json.Unmarshal([]byte(text), field) == nil
}

func parseMember(name, text string, field any) bool {
	switch field := field.(type) {
	case *[]string:
		if name != strconv.Itoa(len(*field)+1) {
			return false
		}
		*field = append(*field, text)
	case *map[string]string:
		if *field == nil {
			*field = map[string]string{}
		}
		(*field)[name] = text
	}
	return true
}

// Texts returns the stored form.
func (s Settings) Texts() map[string]string {
	texts := map[string]string{}
	maps.Copy(texts, s.Facts)
	for n, tag := range settingTags {
		key, value := tag.key, reflect.ValueOf(s).Field(n)
		switch {
		case key == "" || value.IsZero():
		case value.Kind() == reflect.Map:
			for name, text := range value.Seq2() {
				texts[key+name.String()] = text.String()
			}
		case value.Kind() == reflect.Slice:
			for i, item := range value.Seq2() {
				switch {
				case tag.prefix:
					texts[fmt.Sprint(key, i.Int()+1)] = item.String()
				case i.Int() == 0:
					texts[key] = fmt.Sprint(item)
				default:
					texts[key] += "," + fmt.Sprint(item)
				}
			}
		default:
			texts[key] = cmp.Or(tag.word, fmt.Sprint(value))
		}
	}
	return texts
}

// MarshalJSON writes the stored form.
func (s Settings) MarshalJSON() ([]byte, error) { return json.Marshal(s.Texts()) }

// UnmarshalJSON reads the stored form.
func (s *Settings) UnmarshalJSON(data []byte) error {
	var texts map[string]string
	if err := json.Unmarshal(data, &texts); err != nil {
		return err
	}
	*s = Settings{}
	// In this order during_9 comes before during_10.
	shorterFirst := func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
	for _, key := range slices.SortedFunc(maps.Keys(texts), shorterFirst) {
		s.Set(key, texts[key])
	}
	return nil
}
