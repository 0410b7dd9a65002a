
/* ---- The steps of a round ---- */

/* Every sector of unique or compressible data opens with a mark. */
struct mark { uint32_t process, round, step, inverse; int64_t offset; };

static int place;
static int64_t shift, wrap;   /* of this round's offsets */
static struct step *acting;   /* the action that has not finished */
static double excused_until;  /* the target may go away a little after a command */

void data(int n, enum pattern pattern, int parameter, uint32_t number) {
  struct step *s = &run[place * STEPS + n];
  s->pattern = pattern;
  s->parameter = parameter;
  s->number = number;
}

/* Copies with one number are equal wherever their offsets are, modulo 4 KiB or 128 KiB. The parameter counts equal words at a sector's end. */
static void fill_sector(struct step *s, uint64_t *words, int64_t offset) {
  int copy = s->pattern == SHORT_COPY || s->pattern == LONG_COPY;
  uint64_t name = copy ? (uint64_t)(ALL + 1 + place) << 16 | s->number : (uint64_t)(s - run);
  uint64_t x = (((uint64_t)process << 32 | round_) * 0x9e3779b97f4a7c15 + name) * 0x94d049bb133111eb + (copy ? offset % (s->pattern == SHORT_COPY ? 4096 : 131072) : offset);
  for (uint32_t i = 0; i < SECTOR / 8; i++) {
    if (i < SECTOR / 8 - s->parameter) x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9 + 1;
    words[i] = x;
  }
  if (!copy) memcpy(words, &(struct mark){process, round_, s - run, ~process, offset}, sizeof(struct mark));
}

static void fill(struct step *s) {
  uint64_t *words = (uint64_t *)s->data;
  if (s->pattern == FILL) {
    for (int64_t i = 0; i < s->length / 8; i++) words[i] = htole64(s->number | (uint64_t)(s->parameter ? ~s->number : s->number) << 32);
  } else if (s->pattern == SPARSE) { /* zeros, but for one byte in each period */
    for (int64_t i = 0; i < s->length; i++) s->data[i] = (s->offset + i) % (SECTOR << s->parameter % 12) == s->number ? s->parameter : 0;
  } else {
    for (int64_t at = 0; at < s->length; at += SECTOR) fill_sector(s, words + at / 8, s->offset + at);
  }
}

static void prepare(struct step *s, enum op op, int64_t offset, int64_t length, int flags) {
  if (!s->data) s->data = zeroed(length, MAP_PRIVATE);
  s->op = op;
  s->offset = offset;
  s->length = length;
  s->flags = flags;
  s->opening = openings;
  if (op == READ) memset(s->data, POISON, length);
  if (op == MAP) memset(s->data, 0, length / BLOCK);
  if (op == WRITE && !(flags & BLANK)) fill(s);
}

static void send_on(struct link *l, struct step *s) {
  if (!(l->offers & HAS_FUA)) s->flags &= ~FUA;
  begin(s, l);
  if (l->nbd) submit(s);
  else pthread_detach(spawn(perform, s));
}

/* probe reads one block by itself. */
static int probe(struct link *l, int64_t at) {
  prepare(&run[ALL], READ, at, BLOCK, 0);
  send_on(l, &run[ALL]);
  errno = 0;
  need(await(&run[ALL], TIMEOUT_SECONDS), "the target has stopped answering");
  return run[ALL].ok;
}

static int another_block_reads(struct link *l, int64_t except) {
  int64_t last = ((l->size < HIGH ? l->size : HIGH) / BLOCK - 1) * BLOCK;
  return (except != LOW && probe(l, LOW)) || (except != last && probe(l, last));
}

static void await_request(struct step *s) {
  if (await(s, TIMEOUT_SECONDS)) return;
  errno = 0;
  need(LOOK_FOR == REQUEST_LOST && another_block_reads(s->link, s->offset) && !await(s, 1), "a request was not answered");
  printf("FAILED in round %u: step %d, a %s, was never answered, though a later read was.\n", round_, (int)(s - run) % STEPS, NAMES[s->op]);
  exit(1);
}

static void drain(void) {
  EACH(s) if (s->op < CRASH) await_request(s);
}

static void reopen(void) {
  close_links();
  if (variable("SERVER") && server_ends(0) && (variable("ALLOW_SERVED") || !served(targets[0]))) start_server();
  open_links(TIMEOUT_SECONDS);
}

/* follow brings back a target that a command has taken away. Any other loss of it ends the program. */
static void follow(struct link *l) {
  if (!l->dead || (acting && acting->op != COMMAND)) return;
  drain();
  if (acting) await(acting, INT_MAX / 2);
  int excused = acting || now() < excused_until, gone = server_ends(excused ? 0.1 : 2);
  if (!excused && gone && LOOK_FOR == SERVER_DIED) {
    printf("FAILED in round %u: the server ended.\n", round_);
    exit(1);
  }
  errno = 0;
  need(excused, "the connection ended");
  reopen();
}

static int64_t moved(int64_t offset, int64_t length) {
  int64_t by = shift + (PLACES - 1 - place) * STRIDE, there = wrap > 0 ? LOW + (offset - LOW + by) % wrap : offset;
  return by && length && there + length <= LOW + wrap + STRIDE ? there : offset;
}

static void start(int n, enum op op, int64_t offset, int64_t length, int flags, int connection) {
  struct step *s = &run[place * STEPS + n];
  follow(route[connection]);
  prepare(s, op, moved(offset, length), length, flags);
  s->path = PATH_OF[connection];
  int races = acting != NULL;
  for (struct step *other = s - n; other < s; other++) races |= other->pending;
  if (races && round_ & 2 && rand() % 2) /* vary the race, by up to half a millisecond */
    for (double until = now() + rand() % (1 << rand() % 10) / 1e6; now() < until;) continue;
  send_on(route[connection], s);
}

void read_snapshot(int n, int64_t offset, int64_t length, int taken_by) {
  struct step *s = &run[place * STEPS + n];
  s->snapshot = &run[taken_by];
  if (!s->snapshot->copy.open) open_link(&s->snapshot->copy, s->snapshot->address, READ_ONLY, 2);
  prepare(s, READ, moved(offset, length), length, 0);
  send_on(&s->snapshot->copy, s);
}

static void take_snapshot(struct step *s) {
  FILE *printed = tmpfile();
  need(printed != NULL, "a temporary file");
  run_command("SNAPSHOT_CMD", fileno(printed), "STAMPEDE_SNAPSHOT", sent[SNAPSHOT]);
  rewind(printed);
  for (char line[sizeof s->address]; fgets(line, sizeof line, printed);) sscanf(line, " %1023[^\r\n]", s->address);
  fclose(printed);
  for (int path = 0; path < PATHS; path++)
    refuse_if(!strcmp(s->address, targets[path]) || same_file(s->address, targets[path]), s->address, "SNAPSHOT_CMD printed the target, and not a copy");
}

static void *command(void *step) {
  static long turns[256];
  struct step *s = step;
  char name[24];
  snprintf(name, sizeof name, "DURING_%d", s->command);
  if (s->op == SNAPSHOT) take_snapshot(s);
  else if (s->op == CRASH) run_command("CRASH_CMD", 2, NULL, 0);
  else run_command(name, 2, "STAMPEDE_TURN", ++turns[s->command % 256]);
  end(s, 1);
  return NULL;
}

void act(int n, enum op op, int number) {
  for (int c = 0; c < CONNECTIONS; c++) follow(route[c]);
  acting = &run[n];
  acting->op = op;
  acting->command = number;
  begin(acting, NULL);
  if (op != RESTART && (op != CRASH || variable("CRASH_CMD"))) {
    pthread_detach(spawn(command, acting));
    return;
  }
  errno = 0;
  need(keeper, "there is no SERVER to stop");
  kill(keeper, op == CRASH ? ORDER_KILL : ORDER_STOP);
  end(acting, 1);
}

static void finish(int n) {
  if (&run[n] != acting) {
    await_request(&run[place * STEPS + n]);
    return;
  }
  await(acting, INT_MAX / 2);
  if (acting->op == CRASH || acting->op == RESTART) {
    int ours = acting->op == RESTART || !variable("CRASH_CMD");
    drain();
    close_links();
    int gone = server_ends(ours ? TIMEOUT_SECONDS : 1);
    errno = 0;
    need(gone || !ours, "the server does not end");
    if (acting->op == CRASH) run_command("RECOVER_CMD", 2, NULL, 0);
    if (gone && variable("SERVER") && (ours || !served(targets[0]))) start_server();
    open_links(TIMEOUT_SECONDS);
    acting->returned = ++ticks;
  }
  if (acting->op == COMMAND) excused_until = now() + 2;
  acting = NULL;
}

/* next_place leaves the last place's requests in flight, to race with the action that follows. */
int next_place(int next, long microseconds) {
  static double began;
  if (next == PLACES) return 0;
  if (next == 0) began = now();
  for (int n = 0; next > 0 && n < STEPS; n++)
    if (run[place * STEPS + n].op < CRASH) await_request(&run[place * STEPS + n]);
  double ahead = began + microseconds / 1e6 * next / PLACES - now();
  if (ahead > 0) usleep(ahead * 1e6);
  place = next;
  return 1;
}
