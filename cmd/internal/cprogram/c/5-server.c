
/* ---- The server, and the other commands ---- */

static pid_t keeper;           /* of the server, while that runs */
static volatile int *fatal;    /* the signal of which a process of the server died */
enum { ORDER_KILL = SIGUSR1, ORDER_STOP = SIGUSR2 };

/* signal_children sends SIGTERM only once to each, since a server may take a second as an order to hurry. */
static void signal_children(int signal) {
  static pid_t told[256];
  char line[PATH_MAX];
  glob_t found = {0};
  glob("/proc/[0-9]*/stat", GLOB_NOSORT, NULL, &found);
  for (size_t i = 0; i < found.gl_pathc; i++) {
    char *name_end = strrchr(first_line(line, found.gl_pathv[i]), ')');
    pid_t pid = atoi(line);
    if (!name_end || atoi(name_end + 4) != getpid() || (signal == SIGTERM && told[pid % 256] == pid)) continue;
    told[pid % 256] = pid;
    kill(pid, signal);
  }
  globfree(&found);
}

/* under_keeper returns in a new child. The caller adopts all of that child's descendants, daemons too, and exits after the last. */
static void under_keeper(int is_server) {
  sigset_t orders, before;
  sigemptyset(&orders);
  for (const int *s = (const int[]){SIGCHLD, SIGINT, SIGTERM, SIGHUP, ORDER_KILL, ORDER_STOP, 0}; *s; s++) sigaddset(&orders, *s);
  sigprocmask(SIG_BLOCK, &orders, &before);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  pid_t first = fork();
  need(first >= 0, "fork");
  if (!first) {
    sigprocmask(SIG_SETMASK, &before, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (is_server) setpgid(0, 0);
    return;
  }
  if (is_server) prctl(PR_SET_PDEATHSIG, ORDER_KILL);
  for (int ending = 0, code = 2, status;;) {
    int order = sigwaitinfo(&orders, NULL);
    if (order > 0 && order != SIGCHLD) ending = order == ORDER_STOP ? SIGTERM : SIGKILL;
    if (is_server && first && ending == SIGKILL) kill(-first, SIGKILL);
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
      int signal = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128; /* as a shell passes it on */
      if (is_server && (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE || signal == SIGABRT)) *fatal = signal;
      if (pid != first) continue;
      first = 0;
      if (WIFEXITED(status)) code = WEXITSTATUS(status);
      if (!is_server) ending = SIGKILL;
    }
    if (pid < 0) _exit(code);
    if (ending) signal_children(ending);
  }
}

static void become(const char *name, int output, const char *counter, long count) {
  char number[24];
  snprintf(number, sizeof number, "%ld", count);
  if (counter) setenv(counter, number, 1);
  dup2(output, 1);
  execl("/bin/sh", "sh", "-c", variable(name), (char *)NULL);
  _exit(127);
}

/* run_command runs the command in a variable, if there is one. */
static void run_command(const char *name, int output, const char *counter, long count) {
  if (!variable(name)) return;
  int status = -1;
  pid_t pid = fork();
  if (!pid) become(name, output, counter, count);
  if (pid > 0) waitpid(pid, &status, 0);
  if (!status) return;
  fprintf(stderr, "cannot go on: the command in %s failed\n", name);
  exit(2);
}

/* server_ends reports whether no process of the server is left within so many seconds. */
static int server_ends(double seconds) {
  for (double deadline = now() + seconds; keeper; usleep(200)) {
    if (waitpid(keeper, NULL, WNOHANG)) keeper = 0;
    if (now() > deadline) break;
  }
  if (*fatal) {
    printf("%s in round %u: the server died of signal %d (%s).\n", LOOK_FOR == SERVER_DIED ? "FAILED" : "Another bug", round_, *fatal, strsignal(*fatal));
    exit(LOOK_FOR == SERVER_DIED ? 1 : 2);
  }
  return !keeper;
}

/* served fails closed: only a refusal, or a file that is missing or empty, shows that nobody serves a target. */
static int served(const char *target) {
  struct uri u;
  if (is_nbd(target)) parse(&u, target);
  int fd = is_nbd(target) ? dial(&u) : open(target, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (fd < 0) return errno != ENOENT && errno != ECONNREFUSED && errno != ENXIO;
  int answers = is_nbd(target) || lseek(fd, 0, SEEK_END) != 0;
  close(fd);
  return answers;
}

static void make_way_for_server(void) {
  for (int path = 0; path < PATHS; path++) {
    struct uri u;
    struct stat st;
    int taken = served(targets[path]);
    refuse_if(taken && !variable("ALLOW_SERVED"), targets[path], "it answers while SERVER does not run; set ALLOW_SERVED=1 if it is a front end to that");
    if (taken || !is_nbd(targets[path])) continue;
    parse(&u, targets[path]);
    if (!lstat(u.local.sun_path, &st) && S_ISSOCK(st.st_mode)) unlink(u.local.sun_path); /* a dead server left it */
  }
}

static void start_server(void) {
  make_way_for_server();
  keeper = fork();
  need(keeper >= 0, "fork");
  if (keeper) return;
  under_keeper(1);
  become("SERVER", 2, NULL, 0);
}

/* ---- Opening and closing ---- */

static struct link links[CONNECTIONS], *route[CONNECTIONS];
static int openings;

static void close_link(struct link *l) {
  if (!l->open) return;
  if (l->nbd) {
    PACKED { uint32_t magic, disconnect; char rest[20]; } goodbye = {htobe32(0x25609513), htobe32(2), {0}};
    put(l, &goodbye, sizeof goodbye);
    shutdown(l->fd, SHUT_RDWR);
    pthread_join(l->receiver, NULL);
  }
  close(l->fd);
  l->open = 0;
}

static void close_links(void) {
  for (int c = 0; c < CONNECTIONS; c++) close_link(&links[c]);
  EACH(s) close_link(&s->copy);
}

static void open_link(struct link *l, const char *target, enum access access, double seconds) {
  for (double deadline = now() + seconds;; usleep(2000)) {
    why_not = NULL;
    int opened = is_nbd(target) ? open_nbd(l, target) : open_file(l, target, access);
    if (opened && l->size >= END) return;
    int error = errno;
    if (opened) why_not = "it is too small for these offsets";
    close_link(l);
    int gone = keeper && server_ends(0);
    if (gone || now() > deadline || (opened && l->size > 0)) refuse_if(1, target, why_not ? why_not : gone ? "the server has ended" : strerror(error));
  }
}

static void open_links(double seconds) {
  static int64_t size;
  openings++;
  for (int c = 0; c < CONNECTIONS; c++) {
    const char *target = targets[PATH_OF[c]];
    enum access access = EXCLUSIVE;
    route[c] = &links[c];
    for (int earlier = c - 1; earlier >= 0; earlier--) {
      if (same_file(targets[PATH_OF[earlier]], target)) access = SHARED;
      if (PATH_OF[earlier] == PATH_OF[c] && !(route[earlier]->offers & HAS_ONE_CACHE)) route[c] = route[earlier];
    }
    if (route[c] != &links[c]) continue;
    open_link(&links[c], target, access, seconds);
    size = size ? size : links[c].size;
    refuse_if(openings == 1 ? links[c].size != size : links[c].size < size, target, "its size is not the volume's");
    refuse_if(MAPS && !links[c].maps, target, "it offers no allocation map, which these requests ask for");
    refuse_if(CRASHES && WRITE_CACHE && !(links[c].offers & HAS_FLUSH), target, "it offers no flush, and so promises nothing in a crash");
  }
}
