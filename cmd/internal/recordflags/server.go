package recordflags

import (
	"time"

	"github.com/spf13/pflag"
)

// Server points to the options that the block and the SQL recorder have alike.
type Server struct {
	Command, CrashCommand, RecoverCommand, Storage *string
	During, StorageFaults                          *[]string
	AllowServed                                    *bool
	StartTimeout                                   *time.Duration
}

// BindServer adds the flags that say how the target is served, and what may happen to it.
func BindServer(set *pflag.FlagSet, s Server) {
	set.StringVar(s.Command, "server", "", "start this `COMMAND`, wait for the target, and stop it at the end")
	set.BoolVar(s.AllowServed, "allow-served", false, "the target answers without --server, because a front end such as a gateway stands before it")
	set.Var((*period)(s.StartTimeout), "start-timeout", "longest wait for the target to come up, or for a command to end (default 30s)")
	set.StringVar(s.CrashCommand, "crash-cmd", "", "crash the target with this `COMMAND`, not by SIGKILL to the server")
	set.StringVar(s.RecoverCommand, "recover-cmd", "", "run this `COMMAND` after each crash, before the target is reopened")
	set.StringArrayVar(s.During, "during", nil, "run this `COMMAND` again and again under load, and lose nothing; may be repeated")
	set.Var((*text)(s.Storage), "storage", "put a file system that can lose power and fail under `DIR`, where the server keeps its files")
	set.Var((*list)(s.StorageFaults), "storage-faults", "any of power,delay,errors,full,names (default power,delay)")
}

// BindOutages adds the flags that say how often the target goes down.
func BindOutages(set *pflag.FlagSet, crashes, restarts *int) {
	set.IntVar(crashes, "crashes", 0, "crash the target `N` times, and read back what was durable")
	set.IntVar(restarts, "restarts", 0, "stop the --server with SIGTERM and start it again `N` times, and lose nothing")
}
