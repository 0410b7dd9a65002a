
/* ---- NBD ---- */

#define PACKED struct __attribute__((packed))

static int is_nbd(const char *target) { return !strncmp(target, "nbd://", 6) || !strncmp(target, "nbd+unix://", 11); }

/* After a failure of get or put, the link is dead and they do nothing. */
static int get(struct link *l, void *p, size_t left) {
  for (ssize_t n; left > 0 && !l->dead; p = (char *)p + n, left -= n) {
    n = recv(l->fd, p, left, 0);
    if (n <= 0) l->dead = 1;
  }
  return !l->dead;
}

static void put(struct link *l, const void *p, size_t left) {
  for (ssize_t n; left > 0 && !l->dead; p = (const char *)p + n, left -= n) {
    n = send(l->fd, p, left, MSG_NOSIGNAL);
    if (n <= 0) l->dead = 1;
  }
}

static uint64_t get_number(struct link *l, int bytes) {
  uint64_t number = 0;
  get(l, (char *)&number + sizeof number - bytes, bytes);
  return be64toh(number);
}

static void skip(struct link *l, uint64_t bytes) {
  while (bytes-- > 0 && !l->dead) get_number(l, 1);
}

static void well_formed(struct link *l, int ok) {
  errno = 0;
  need(ok || l->dead, "the server sent a malformed reply");
}

static void get_extents(struct link *l, struct step *s, uint32_t bytes) {
  well_formed(l, s->op == MAP && bytes % 8 == 4);
  get_number(l, 4);
  for (int64_t at = 0, left = bytes / 8; left > 0 && !l->dead; left--) {
    int64_t stop = at + get_number(l, 4), first = (at + BLOCK - 1) / BLOCK, last = (stop < s->length ? stop : s->length) / BLOCK;
    int zeros = get_number(l, 4) & 2;
    if (zeros && first < last) memset(s->data + first, 1, last - first);
    at = stop;
  }
}

static void get_chunk(struct link *l, struct step *s, int type, uint32_t bytes) {
  enum { DATA = 1, HOLE = 2, EXTENTS = 5, ERROR = 1 << 15 };
  if (type == DATA || type == HOLE) {
    uint64_t at = get_number(l, 8) - s->offset, length = type == HOLE ? get_number(l, 4) : bytes - 8, room = s->length;
    well_formed(l, s->op == READ && at <= room && length <= room - at);
    if (type == DATA) get(l, s->data + at, length);
    else if (!l->dead) memset(s->data + at, 0, length);
  } else if (type == EXTENTS) {
    get_extents(l, s, bytes);
  } else {
    s->error |= type & ERROR;
    skip(l, bytes);
  }
}

static void *receive(void *link) {
  enum { SIMPLE = 0x67446698, STRUCTURED = 0x668e33ef, DONE = 1 };
  struct link *l = link;
  PACKED { uint32_t magic, status; uint64_t n; } reply;
  while (get(l, &reply, sizeof reply)) {
    uint32_t magic = be32toh(reply.magic), status = be32toh(reply.status);
    well_formed(l, (magic == SIMPLE || magic == STRUCTURED) && reply.n <= ALL);
    struct step *s = &run[reply.n];
    if (magic == STRUCTURED) get_chunk(l, s, status & 0xffff, get_number(l, 4));
    else if (status) s->error = 1;
    else if (s->op == READ) get(l, s->data, s->length);
    if (magic == SIMPLE || status >> 16 & DONE) end(s, !s->error && !l->dead);
  }
  pthread_mutex_lock(&lock);
  for (struct step *s = run; s <= run + ALL; s++)
    if (s->link == l) end_locked(s, 0);
  pthread_mutex_unlock(&lock);
  return NULL;
}

static void submit(struct step *s) {
  struct link *l = s->link;
  enum op op = s->op == ZERO && !(l->offers & HAS_ZERO) ? WRITE : s->op;
  enum { ONE_EXTENT = 8 };
  int flags = op == MAP ? (round_ & 4 ? ONE_EXTENT : 0) : s->flags & (FUA | (op == ZERO ? NO_HOLE : 0));
  if ((op == FLUSH && !(l->offers & HAS_FLUSH)) || (op == DISCARD && !(l->offers & HAS_DISCARD))) {
    end(s, 1);
    return;
  }
  PACKED { uint32_t magic; uint16_t flags, op; uint64_t n, offset; uint32_t length; }
    header = {htobe32(0x25609513), htobe16(flags), htobe16(op), s - run, htobe64(s->offset), htobe32(s->length)};
  put(l, &header, sizeof header);
  put(l, s->data, op == WRITE ? s->length : 0);
  if (l->dead) end(s, 0);
}

static char *unescape(char *s) {
  char *out = s;
  for (char *in = s; *in; out++)
    if (*in == '%' && in[1] && in[2] && sscanf(in + 1, "%2hhx", (unsigned char *)out) == 1) in += 3;
    else *out = *in++;
  *out = 0;
  return s;
}

struct uri { char text[1024], *host, *port, *export; struct sockaddr_un local; };

static void parse(struct uri *u, const char *target) {
  *u = (struct uri){.host = u->text, .port = "10809", .export = ""};
  snprintf(u->text, sizeof u->text, "%s", strstr(target, "://") + 3);
  char *query = strchr(u->text, '?');
  if (query) *query++ = 0;
  char *slash = strchr(u->text, '/');
  if (slash) *slash = 0, u->export = unescape(slash + 1);
  char *colon = strrchr(u->host, ':');
  if (colon && !strchr(colon, ']')) *colon = 0, u->port = colon + 1;
  if (*u->host == '[') u->host = strtok(u->host, "[]");
  if (strncmp(target, "nbd+unix:", 9)) return;
  char *socket = query ? strstr(query, "socket=") : NULL;
  refuse_if(!socket, target, "it names no socket");
  socket = unescape(strtok(socket, "&") + 7);
  refuse_if(strlen(socket) >= sizeof u->local.sun_path, target, "the socket's name is too long");
  u->local.sun_family = AF_UNIX;
  strcpy(u->local.sun_path, socket);
}

static int connect_to(const void *address, socklen_t bytes) {
  struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
  int fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
  setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  int failed = connect(fd, address, bytes);
  if (failed) close(fd);
  return failed ? -1 : fd;
}

static int dial(struct uri *u) {
  if (u->local.sun_family) return connect_to(&u->local, sizeof u->local);
  struct addrinfo *found, stream = {.ai_socktype = SOCK_STREAM};
  int fd = -1, failed = getaddrinfo(u->host, u->port, &stream, &found);
  refuse_if(failed, u->host, "there is no such host");
  for (struct addrinfo *a = found; a && fd < 0; a = a->ai_next) fd = connect_to(a->ai_addr, a->ai_addrlen);
  freeaddrinfo(found);
  return fd;
}

static void put_number(struct link *l, uint32_t number) { put(l, &(uint32_t){htobe32(number)}, 4); }

static void put_text(struct link *l, const char *text) {
  put_number(l, strlen(text));
  put(l, text, strlen(text));
}

static void put_option(struct link *l, uint32_t option) {
  put(l, "IHAVEOPT", 8);
  put_number(l, option);
}

/* get_answers reports whether an option got a reply of the wanted type. */
static int get_answers(struct link *l, uint32_t wanted) {
  enum { ACK = 1 };
  int got = 0;
  for (uint32_t type = 0; type != ACK && !(type >> 31) && !l->dead;) {
    skip(l, 12);
    type = get_number(l, 4);
    skip(l, get_number(l, 4));
    got |= type == wanted;
  }
  return got;
}

static int open_nbd(struct link *l, const char *target) {
  enum { EXPORT_NAME = 1, STRUCTURED_REPLY = 8, SET_META_CONTEXT = 10, ACK = 1, META_CONTEXT = 4, FIXED_NEWSTYLE = 1 };
  struct uri u;
  char hello[16];
  parse(&u, target);
  *l = (struct link){.fd = dial(&u), .nbd = 1};
  if (l->fd < 0) return 0;
  setsockopt(l->fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = TIMEOUT_SECONDS}, sizeof(struct timeval));
  get(l, hello, sizeof hello);
  refuse_if(!l->dead && memcmp(hello, "NBDMAGICIHAVEOPT", sizeof hello), target, "it is not a newstyle NBD server");
  int structured = get_number(l, 2) & FIXED_NEWSTYLE;
  put_number(l, structured);
  structured &= STRUCTURED_REPLIES;
  if (structured) {
    put_option(l, STRUCTURED_REPLY);
    put_number(l, 0);
    structured = get_answers(l, ACK);
  }
  if (structured && MAPS) {
    put_option(l, SET_META_CONTEXT);
    put_number(l, 12 + strlen(u.export) + strlen("base:allocation"));
    put_text(l, u.export);
    put_number(l, 1);
    put_text(l, "base:allocation");
    l->maps = get_answers(l, META_CONTEXT);
  }
  put_option(l, EXPORT_NAME);
  put_text(l, u.export);
  l->size = get_number(l, 8);
  l->offers = get_number(l, 2);
  skip(l, 124);
  if (l->dead) {
    close(l->fd);
    errno = ECONNRESET;
    return 0;
  }
  setsockopt(l->fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0}, sizeof(struct timeval));
  l->receiver = spawn(receive, l);
  return l->open = 1;
}
