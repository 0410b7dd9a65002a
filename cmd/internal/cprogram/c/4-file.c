
/* ---- Block devices and files ---- */

static int same_file(const char *a, const char *b) {
  struct stat x, y;
  if (stat(a, &x) || stat(b, &y)) return 0;
  return (x.st_dev == y.st_dev && x.st_ino == y.st_ino) || (S_ISBLK(x.st_mode) && S_ISBLK(y.st_mode) && x.st_rdev == y.st_rdev);
}

/* first_line is empty if the file cannot be read. */
static char *first_line(char line[PATH_MAX], const char *path) {
  FILE *f = fopen(path, "re");
  if (!f || !fgets(line, PATH_MAX, f)) *line = 0;
  if (f) fclose(f);
  line[strcspn(line, "\n")] = 0;
  return line;
}

/* range_locked sees the locks that QEMU takes. */
static int range_locked(const char *path) {
  struct flock other = {.l_type = F_WRLCK};
  int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (fd < 0) return 0;
  int failed = fcntl(fd, F_OFD_GETLK, &other);
  close(fd);
  return !failed && other.l_type != F_UNLCK;
}

static size_t loop_devices_on(const char *path) {
  char line[PATH_MAX];
  glob_t found = {0};
  size_t count = 0;
  glob("/sys/block/loop*/loop/backing_file", 0, NULL, &found);
  for (size_t i = 0; i < found.gl_pathc; i++) count += same_file(first_line(line, found.gl_pathv[i]), path);
  globfree(&found);
  return count;
}

/* alias_busy looks at the other names for a device's bytes: its partitions, its whole disk, and the file behind a loop device. */
static int alias_busy(dev_t device) {
  const char *aliases[] = {"*/partition", "../dev", "loop/backing_file", "../loop/backing_file"};
  char text[PATH_MAX], line[PATH_MAX];
  int busy = 0;
  for (int kind = 0; kind < 4; kind++) {
    glob_t found = {0};
    snprintf(text, sizeof text, "/sys/dev/block/%u:%u/%s", major(device), minor(device), aliases[kind]);
    glob(text, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
      if (kind >= 2) {
        first_line(line, found.gl_pathv[i]);
        busy |= range_locked(line) || loop_devices_on(line) > 1;
      } else if (realpath(found.gl_pathv[i], line)) {
        *strrchr(line, '/') = 0;
        snprintf(text, sizeof text, "/dev%s", strrchr(line, '/'));
        busy |= range_locked(text);
      }
    }
    globfree(&found);
  }
  return busy;
}

static const char *why_not; /* the last opening failed, if errno does not say */

/* claim keeps other programs out of an open file, and returns the reason if one is there first. */
static const char *claim(int fd, const char *path, const struct stat *st) {
  int locked = flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
  for (int tries = 0; locked && S_ISBLK(st->st_mode) && tries < 50; tries++) { /* udev locks a device while it probes it */
    usleep(20000);
    locked = flock(fd, LOCK_EX | LOCK_NB);
  }
  if (locked || range_locked(path)) return "it is busy: another program holds a lock on it";
  if (loop_devices_on(path)) return "it is busy as the backing file of a loop device";
  if (S_ISBLK(st->st_mode) && alias_busy(st->st_rdev)) return "it is busy: another program uses the same data under another name";
  return NULL;
}

enum access { EXCLUSIVE, SHARED /* with an earlier path */, READ_ONLY };

static int open_file(struct link *l, const char *path, enum access access) {
  struct stat st;
  if (stat(path, &st)) return 0;
  refuse_if(!S_ISREG(st.st_mode) && !S_ISBLK(st.st_mode), path, "it is neither a block device nor a regular file");
  refuse_if(access != READ_ONLY && variable("BASE") && same_file(path, variable("BASE")), path, "it is the BASE");
  int flags = access == READ_ONLY ? O_RDONLY : O_RDWR | O_DIRECT | (access == EXCLUSIVE && S_ISBLK(st.st_mode) ? O_EXCL : 0);
  *l = (struct link){.fd = open(path, flags | O_CLOEXEC), .offers = HAS_FLUSH | HAS_FUA};
  if (l->fd < 0) {
    if (errno == EBUSY || errno == ETXTBSY) why_not = "it is busy: mounted, used for swap, part of another device, or held by another program";
    if (errno == EINVAL) why_not = "its file system has no O_DIRECT, so only the page cache would be tested";
    return 0;
  }
  why_not = access == EXCLUSIVE ? claim(l->fd, path, &st) : NULL;
  l->size = lseek(l->fd, 0, SEEK_END);
  if (why_not) close(l->fd);
  return l->open = !why_not;
}

static int write_file(struct step *s) {
  enum { DSYNC = 2 }; /* musl has no pwritev2 */
  struct iovec v = {s->data, s->length};
  return syscall(SYS_pwritev2, s->link->fd, &v, 1, (long)s->offset, (long)(s->offset >> 32), s->flags & FUA ? DSYNC : 0) == s->length;
}

static int do_file(struct step *s) {
  int fd = s->link->fd, mode = FALLOC_FL_KEEP_SIZE | (s->flags & NO_HOLE ? 0x10 /* ZERO_RANGE */ : FALLOC_FL_PUNCH_HOLE);
  int64_t range[] = {s->offset, s->length};
  switch (s->op) {
  case READ: return pread(fd, s->data, s->length, s->offset) == s->length;
  case WRITE: return write_file(s);
  case FLUSH: return !fdatasync(fd);
  case ZERO: return fallocate(fd, mode, s->offset, s->length) ? write_file(s) : !(s->flags & FUA) || !fdatasync(fd);
  default: return !ioctl(fd, _IO(0x12, 119) /* BLKDISCARD */, range) || !fallocate(fd, mode, s->offset, s->length) || errno == EOPNOTSUPP;
  }
}

static void *perform(void *step) {
  end(step, do_file(step));
  return NULL;
}
