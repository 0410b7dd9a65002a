package oops

import (
	"strings"
	"testing"
)

const noise = "[    5.1] md/raid1:md0: Disk failure on vda, disabling device.\r\n" +
	"[    5.2] WARNING: the block size of md0 is not its members'\r\n" +
	"[    5.3] watchdog: BUG: soft lockup - CPU#1 stuck for 23s! [init:1]\r\n" +
	"[    5.4] BUG: workqueue lockup - pool cpus=0 node=0 flags=0x0 nice=0 stuck for 40s!\r\n"

func console(lines string) []byte {
	return []byte(noise + "[   12.345678] " + strings.ReplaceAll(lines, "\n", "\r\n[   12.4][  T71] ") + "\r\n")
}

func TestTitles(t *testing.T) {
	for lines, want := range map[string]string{
		"WARNING: CPU: 1 PID: 71 at drivers/md/raid5.c:4301 handle_stripe.isra.0+0x1a/0x2b0 [raid456]":                                            "WARNING in handle_stripe",
		"WARNING: drivers/md/raid5.c:4301 at handle_stripe+0x1a/0x2b0 [raid456], CPU#1: md0_raid5/71":                                             "WARNING in handle_stripe",
		"WARNING: CPU: 0 PID: 9 at lib/refcount.c:28 refcount_warn_saturate+0xbe/0x110\n ? maybe+0x1/0x2\n put_io+0x4/0x9":                        "WARNING in put_io",
		"BUG: kernel NULL pointer dereference, address: 0000000000000028\nOops: Oops: 0000 [#1] SMP\nRIP: 0010:dm_io_complete+0x2d/0x90 [dm_mod]": "BUG: kernel NULL pointer dereference in dm_io_complete",
		"BUG: unable to handle page fault for address: ffff8881deadbeef\nRIP: 0010:memcpy_orig+0x2d/0x90\n copy_page_data+0x1/0x2":                "BUG: unable to handle page fault in copy_page_data",
		"kernel BUG at drivers/md/bcache/btree.c:1234!\nRIP: 0010:bch_btree_insert+0x2d/0x90":                                                     "kernel BUG at drivers/md/bcache/btree.c in bch_btree_insert",
		"Oops: general protection fault, probably for non-canonical address 0xdead000000000122: 0000 [#1] SMP\nRIP: 0010:flush_bio+0x1/0x2":       "general protection fault in flush_bio",
		"Oops: divide error: 0000 [#1] PREEMPT SMP NOPTI\nRIP: 0010:stripe_map+0x1/0x2":                                                           "divide error in stripe_map",
		"BUG: KASAN: slab-use-after-free in raid1_end_write_request+0x3c/0x5e0 [raid1]\n dump_stack_lvl+0x1/0x2":                                  "BUG: KASAN: slab-use-after-free in raid1_end_write_request",
		"BUG: scheduling while atomic: kworker/0:1/71/0x00000002\n dump_stack_lvl+0x1/0x2\n __schedule_bug+0x1/0x2\n wait_barrier+0x1/0x2":        "BUG: scheduling while atomic in wait_barrier",
		"WARNING: possible circular locking dependency detected\n lock_acquire+0x1/0x2\n md_ioctl+0x1/0x2":                                        "WARNING: possible circular locking dependency detected in md_ioctl",
	} {
		if r, innocent := Find(console(lines)); r == nil || r.Title != want || r.Excuse != "" || innocent != len(noise) {
			t.Errorf("got %+v after %d bytes, want %q after %d", r, innocent, want, len(noise))
		}
	}
}

func TestWhatIsNotTheKernelsFaultIsExcused(t *testing.T) {
	for _, lines := range []string{
		"Oops: int3: 0000 [#1] PREEMPT SMP NOPTI\nRIP: 0010:sched_clock_cpu+0xd/0x190\nKernel panic - not syncing: Fatal exception in interrupt",
		"int3: 0000 [#1] PREEMPT SMP NOPTI",
		"Kernel panic - not syncing: Attempted to kill init! exitcode=0x00000200",
		"Kernel panic - not syncing: System is deadlocked on memory",
		"Kernel panic - not syncing: sysrq triggered crash",
	} {
		if r, _ := Find(console(lines)); r == nil || r.Excuse == "" {
			t.Errorf("%s: got %+v", lines, r)
		}
	}
}

func TestAReportIsWholeLinesUpToItsEnd(t *testing.T) {
	if r, innocent := Find([]byte(noise + "[ 6.0] BUG: kernel NU")); r != nil || innocent != len(noise) {
		t.Errorf("got %+v after %d bytes", r, innocent)
	}
	r, _ := Find(console("BUG: Bad page state\nCall Trace:\n---[ end trace 0000000000000000 ]---\nBUG: another"))
	if got := strings.Join(r.Trace, "|"); got != "BUG: Bad page state|Call Trace:|---[ end trace 0000000000000000 ]---" {
		t.Error(got)
	}
}

func FuzzFind(f *testing.F) {
	f.Add(console("WARNING: CPU: 1 PID: 71 at a.c:1 f+0x1/0x2\n g+0x1/0x2"))
	f.Fuzz(func(t *testing.T, text []byte) {
		r, innocent := Find(text)
		if again, _ := Find(text[innocent:]); (r == nil) != (again == nil) || r != nil && r.Title != again.Title {
			t.Errorf("%+v became %+v without the innocent bytes", r, again)
		}
	})
}
