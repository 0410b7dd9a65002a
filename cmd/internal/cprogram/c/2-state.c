
/* ---- All that follows is the same for every bug. ---- */

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>

enum { SECTOR = 512, POISON = 0xa5, TIMEOUT_SECONDS = 30, ALL = STEPS * PLACES };
enum { HAS_FLUSH = 4, HAS_FUA = 8, HAS_DISCARD = 32, HAS_ZERO = 64, HAS_ONE_CACHE = 256 }; /* as in NBD */
static const char *const NAMES[] = {"read", "write", "", "flush", "discard", "", "write-zeroes", "map query", "crash", "restart", "command", "snapshot"};

/* A link is one connection or open file. */
struct link {
  int open, fd, nbd, offers, maps;
  _Atomic int dead;
  int64_t size;
  pthread_t receiver;
};

/* A step is a request or an action. Times are ticks of one counter. The last step is for probes. */
static struct step {
  enum op op;
  int flags, path, opening, pending, ok, error, command;
  int64_t offset, length;
  enum pattern pattern;
  uint32_t parameter, number;
  unsigned char *data; /* for a map query, one byte for each block: 1 if it is said to hold zeros */
  long called, returned, durable_from, losable_from;
  struct link *link, copy;
  struct step *snapshot;
  char address[1024];
} run[ALL + 1];
#define EACH(s) for (struct step *s = run; s < run + ALL; s++)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards pending and ticks */
static pthread_cond_t ended = PTHREAD_COND_INITIALIZER;
static long ticks, sent[OPS], succeeded[OPS];
static char **targets;
static uint32_t process, round_;

static void need(int ok, const char *what) {
  if (ok) return;
  fprintf(stderr, "cannot go on: %s%s%s\n", what, errno ? ": " : "", errno ? strerror(errno) : "");
  exit(2);
}

static void refuse_if(int wrong, const char *target, const char *why) {
  if (!wrong) return;
  fprintf(stderr, "refusing to write to %s: %s\n", target, why);
  exit(2);
}

static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}

/* zeroed returns memory that costs nothing until it is used. */
static void *zeroed(size_t bytes, int sharing) {
  void *p = mmap(NULL, bytes + 1, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  need(p != MAP_FAILED, "memory");
  return p;
}

static pthread_t spawn(void *(*work)(void *), void *argument) {
  pthread_t thread;
  errno = pthread_create(&thread, NULL, work, argument);
  need(!errno, "a thread");
  return thread;
}

static void begin(struct step *s, struct link *link) {
  pthread_mutex_lock(&lock);
  s->link = link;
  s->pending = 1;
  s->ok = s->error = 0;
  s->called = ++ticks;
  sent[s->op]++;
  pthread_mutex_unlock(&lock);
}

static void end_locked(struct step *s, int ok) {
  if (!s->pending) return;
  s->pending = 0;
  s->ok = ok;
  s->returned = ++ticks;
  succeeded[s->op] += ok;
  pthread_cond_broadcast(&ended);
}

static void end(struct step *s, int ok) {
  pthread_mutex_lock(&lock);
  end_locked(s, ok);
  pthread_mutex_unlock(&lock);
}

/* await reports whether a step has ended within so many seconds. */
static int await(struct step *s, int seconds) {
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += seconds;
  pthread_mutex_lock(&lock);
  for (int late = 0; s->pending && !late;) late = pthread_cond_timedwait(&ended, &lock, &deadline);
  int over = !s->pending;
  pthread_mutex_unlock(&lock);
  return over;
}
