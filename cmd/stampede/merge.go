package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stampede/stampede/checker"
)

// maxResultBytes bounds one line of a shard's output.
const maxResultBytes = 16 << 20

func mergeCommand() *cobra.Command {
	out := huntOutput{reports: reportFlags{judgeAnyway: true}}
	reports := &out.reports
	cmd := &cobra.Command{
		Use:     "merge FILE|DIR|- ...",
		GroupID: groupLogs,
		Short:   "Join the results of check --shard, or the folders of hunts",
		Long: `Join the output of "check --shard K/N --json" into one verdict and report.

The result is what one process would have given. It is invalid, and never a pass, if a shard
is missing, cut short or from another split. A shard may be given twice, as after a retry.

The folders of hunts are joined into the new folder that -o names, with each bug listed once.`,
		Example: `  stampede merge shard-*.json --html report/ --junit report.xml
  stampede merge hunt-*/ -o found --known last-night`,
		Args: arguments(1, math.MaxInt, "the shards' files"),
		RunE: func(cmd *cobra.Command, files []string) error {
			if info, err := os.Stat(files[0]); err == nil && info.IsDir() || out.dir+out.knownDir != "" {
				return out.merge(cmd, files)
			}
			r, err := reports.start(cmd, true)
			if err != nil {
				return err
			}
			m := merger{logs: map[int]checked{}}
			for _, file := range files {
				if err := m.read(cmd, file); err != nil {
					m.problems = append(m.problems, invalid(file, err))
				}
			}
			if err := m.complete(); err != nil {
				m.problems = append(m.problems, invalid("merge", err))
			}
			for _, position := range slices.Sorted(maps.Keys(m.logs)) {
				r.add(checked{Result: m.logs[position].Result})
			}
			for _, problem := range m.problems {
				r.add(checked{Result: problem})
			}
			return r.finish()
		},
	}
	out.bind(cmd.Flags())
	reports.bind(cmd.Flags())
	return cmd
}

// A merger gathers the results of one split: that of the first line it reads.
type merger struct {
	first     *shardMark
	firstFile string
	// logs is keyed by position.
	logs     map[int]checked
	problems []checker.Result
}

func (m *merger) read(cmd *cobra.Command, file string) error {
	in, err := openInput(cmd, file)
	if err != nil {
		return err
	}
	defer in.Close()
	lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxResultBytes)
	number := 1
	for ; lines.Scan(); number++ {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
			if err := m.add(file, line); err != nil {
				return fmt.Errorf("line %d %w", number, err)
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is over the limit of %d MiB", number, maxResultBytes>>20)
	}
	return lines.Err()
}

func (m *merger) add(file string, line []byte) error {
	var c checked
	if err := json.Unmarshal(line, &c); err != nil {
		return fmt.Errorf("is cut short, or is not the output of `check --shard K/N --json` (%w): run that shard again", err)
	}
	mark := c.Shard
	switch {
	case mark == nil:
		return errors.New("names no shard, so nothing shows whether results are missing: check with --shard K/N, or 1/1 for all")
	case !mark.valid() || mark.Position < 0 || mark.Position >= mark.Total:
		return errors.New("has a damaged shard: run that shard again")
	case c.Verdict != checker.Pass && exitCodes[c.Verdict] == 0 || len(c.Findings) > 0 && c.Verdict != checker.Violation:
		return errors.New("has a damaged verdict: run that shard again")
	case m.first == nil:
		m.first, m.firstFile = mark, file
	case mark.Split != m.first.Split || mark.Of != m.first.Of || mark.Total != m.first.Total:
		return fmt.Errorf("is from another split than %s: give every shard the same logs, options and N", m.firstFile)
	}
	if earlier, again := m.logs[mark.Position]; !again || checker.Worst([]checker.Result{earlier.Result, c.Result}) != earlier.Verdict {
		m.logs[mark.Position] = c
	}
	return nil
}

// complete says which shards to run again, if any log has no result.
func (m *merger) complete() error {
	const maxNamed = 20
	if m.first == nil {
		return errors.New("the files hold no shard's results")
	}
	if len(m.logs) == m.first.Total {
		return nil
	}
	found, due := map[int]int{}, map[int]int{}
	for _, c := range m.logs {
		found[c.Shard.Number]++
		due[c.Shard.Number] = c.Shard.Logs
	}
	// A shard with no output may have had no logs. If the others account for all, it is not missing.
	unaccounted := m.first.Total
	for _, logs := range due {
		unaccounted -= logs
	}
	var gaps []string
	for k := 1; k <= m.first.Of && len(gaps) < maxNamed; k++ {
		if found[k] == 0 && unaccounted > 0 {
			gaps = append(gaps, fmt.Sprintf("shard %d/%d is missing", k, m.first.Of))
		} else if found[k] < due[k] {
			gaps = append(gaps, fmt.Sprintf("shard %d/%d is cut short after %d of %d logs", k, m.first.Of, found[k], due[k]))
		}
	}
	return fmt.Errorf("only %d of %d logs have a result: %s. Run what is missing, and merge again", len(m.logs), m.first.Total, strings.Join(gaps, ", "))
}
