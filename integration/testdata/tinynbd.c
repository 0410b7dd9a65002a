/* A small NBD server with a write cache, for d.img on the socket s. -DBUG=NAME gives it one bug.
 * SIGTERM stops it, SIGUSR1 has it reload the image, and SIGUSR2 has it copy the image to "copy". */
#define _GNU_SOURCE
#include <endian.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { NONE, FLUSH_IGNORED, STOP_LOSES, RELOAD_LOSES, COPY_EMPTY, ZERO_ABORTS, ZERO_IGNORED, UNREADABLE };
#ifndef BUG
#define BUG NONE
#endif
enum { SIZE = 4 << 20, PAGE = 4096 };
static char *cache, dirty[SIZE / PAGE];
static int image, client;

static void write_back(void) {
  for (int page = 0; page < SIZE / PAGE; page++)
    if (dirty[page] && pwrite(image, cache + page * PAGE, PAGE, page * PAGE) == PAGE) dirty[page] = 0;
}

static void on_signal(int signal) {
  if (!(signal == SIGTERM && BUG == STOP_LOSES) && !(signal == SIGUSR1 && BUG == RELOAD_LOSES)) write_back();
  if (signal == SIGTERM) _exit(0);
  if (signal == SIGUSR1) madvise(cache, SIZE, MADV_DONTNEED);
  int copy = open("copy.new", O_WRONLY | O_CREAT | O_TRUNC, 0600);
  if (signal == SIGUSR2 && (BUG == COPY_EMPTY ? ftruncate(copy, SIZE) : write(copy, cache, SIZE) != SIZE)) _exit(1);
  close(copy);
  rename("copy.new", "copy");
}

static int get(void *p, size_t bytes) { return !bytes || recv(client, p, bytes, MSG_WAITALL) == (ssize_t)bytes; }
static void put(const void *p, size_t bytes) { send(client, p, bytes, MSG_NOSIGNAL); }

static int welcome(void) {
  static char ignored[4096];
  struct __attribute__((packed)) { uint64_t magic; uint32_t option, bytes; } ask;
  put("NBDMAGICIHAVEOPT\0\1", 18);
  for (get(ignored, 4); get(&ask, sizeof ask) && get(ignored, be32toh(ask.bytes) % sizeof ignored);) {
    struct __attribute__((packed)) { uint64_t size; uint16_t flags; char zeros[124]; } export = {htobe64(SIZE), htobe16(1 | 4 | 64), {0}};
    struct __attribute__((packed)) { uint64_t magic; uint32_t option, type, bytes; } no = {htobe64(0x3e889045565a9), ask.option, htobe32(1u << 31 | 1), 0};
    if (be32toh(ask.option) == 1) return put(&export, sizeof export), 1;
    put(&no, sizeof no);
  }
  return 0;
}

static void serve(const sigset_t *signals) {
  enum { READ, WRITE, DISCONNECT, FLUSH, ZERO = 6 };
  struct __attribute__((packed)) { uint32_t magic; uint16_t flags, op; uint64_t handle, offset; uint32_t bytes; } r;
  while (get(&r, 1)) {
    sigprocmask(SIG_BLOCK, signals, NULL);
    int whole = get((char *)&r + 1, sizeof r - 1), op = be16toh(r.op);
    uint64_t at = be64toh(r.offset), bytes = be32toh(r.bytes);
    if (!whole || op == DISCONNECT || at > SIZE || bytes > SIZE - at || (op == WRITE && !get(cache + at, bytes))) return;
    if (op == ZERO && BUG == ZERO_ABORTS) abort();
    if (op == ZERO && BUG != ZERO_IGNORED) memset(cache + at, 0, bytes);
    if (op == WRITE || op == ZERO) memset(dirty + at / PAGE, 1, (at + bytes - 1) / PAGE - at / PAGE + 1);
    if (op == FLUSH && BUG != FLUSH_IGNORED) write_back();
    int failed = op == READ && BUG == UNREADABLE && at <= SIZE / 2 && SIZE / 2 < at + bytes;
    struct __attribute__((packed)) { uint32_t magic, error; uint64_t handle; } reply = {htobe32(0x67446698), htobe32(failed ? 5 : 0), r.handle};
    put(&reply, sizeof reply);
    if (op == READ && !failed) put(cache + at, bytes);
    sigprocmask(SIG_UNBLOCK, signals, NULL);
  }
}

int main(void) {
  struct sockaddr_un address = {AF_UNIX, "s"};
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
  image = open("d.img", O_RDWR | O_CREAT, 0600);
  if (ftruncate(image, SIZE)) return 1;
  cache = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE, image, 0);
  for (const int *s = (const int[]){SIGTERM, SIGUSR1, SIGUSR2, 0}; *s; s++) sigaddset(&action.sa_mask, *s);
  for (const int *s = (const int[]){SIGTERM, SIGUSR1, SIGUSR2, 0}; *s; s++) sigaction(*s, &action, NULL);
  FILE *pid = fopen("pid", "w");
  fprintf(pid, "%d\n", getpid());
  fclose(pid);
  int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  if (bind(listener, (void *)&address, sizeof address) || listen(listener, 8)) return 1;
  while ((client = accept(listener, NULL, NULL)) >= 0) {
    if (welcome()) serve(&action.sa_mask);
    close(client);
    sigprocmask(SIG_UNBLOCK, &action.sa_mask, NULL);
  }
  return 1;
}
