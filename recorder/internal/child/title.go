package child

// CommandTitle is the name in /proc of a supervisor whose --during command is still running.
// The file system of --storage knows that command's processes by it.
const CommandTitle = "stampede-during"
