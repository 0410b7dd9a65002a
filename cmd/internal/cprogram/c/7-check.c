
/* ---- The check. Requests that overlap in time may take effect in any order, byte by byte, and one that failed at any time. ---- */

/* history says what earlier rounds did to each block. Blocks that share an entry only excuse more. */
enum { HISTORY = 1 << 27, WRITTEN = 1, DISCARDED = 2, MAY_LAND = 4 };
static unsigned char *history, zeros[BLOCK];
static int base = -1;
static struct step *nearby[ALL]; /* the steps that share a block with the reads being checked */
static int nearby_count;
#define NEARBY(s) for (struct step **next_##s = nearby, *s; next_##s < nearby + nearby_count && (s = *next_##s); next_##s++)

static int covers(struct step *s, int64_t at) { return s->offset <= at && at < s->offset + s->length; }
static int is_change(struct step *s) { return s->op == WRITE || s->op == ZERO || s->op == DISCARD; }
static int changes(struct step *s, int64_t at) { return is_change(s) && covers(s, at); }
static int all(const unsigned char *p, int byte) { return p[0] == byte && !memcmp(p, p + 1, BLOCK - 1); }

/* block is what a step wrote or saw, or NULL if it says nothing. */
static unsigned char *block(struct step *s, int64_t at) {
  if (s->op == MAP) return s->data[(at - s->offset) / BLOCK] ? zeros : NULL;
  return s->op == ZERO ? zeros : s->data + (at - s->offset);
}

static int saw(struct step *s, int64_t at) { return (s->op == READ || s->op == MAP) && s->ok && covers(s, at) && block(s, at); }

static int crash_between(long from, long to) {
  for (struct step *c = run; c < run + STEPS; c++)
    if (c->op == CRASH && c->called < to && from < c->returned) return 1;
  return 0;
}

static void note_durability(struct step *w) {
  w->durable_from = !WRITE_CACHE || w->flags & FUA ? w->returned : LONG_MAX;
  w->losable_from = LONG_MAX;
  if (!CRASHES && !SNAPSHOT_NEEDS_FLUSH) return;
  EACH(f) if (f->op == FLUSH && f->ok && f->path == w->path && f->opening == w->opening && w->returned < f->called && f->returned < w->durable_from)
    w->durable_from = f->returned;
  for (struct step *c = run + STEPS - 1; c >= run; c--)
    if (c->op == CRASH && w->called < c->returned && w->durable_from > c->called) w->losable_from = c->called;
}

static void gather(struct step *first, struct step *last) {
  nearby_count = 0;
  EACH(s) {
    int shares = 0;
    for (struct step *r = first; r <= last; r++) shares |= s->offset < r->offset + r->length && r->offset < s->offset + s->length;
    if (shares) nearby[nearby_count++] = s;
  }
}

/* What a block may hold: the data of any of some steps, or of the base where a step is NULL. */
static struct { struct step *step; unsigned char *data; } may[ALL + 1];
static int may_count;
enum knowledge { ANYTHING, NOT_ONLY /* also what it held before this round */, ONLY };

static void allow(struct step *s, unsigned char *data) {
  may[may_count].step = s;
  may[may_count++].data = data;
}

/* expect lists what r may find in a block, if it took effect between two times. */
static enum knowledge expect(struct step *r, int64_t at, long from, long to) {
  static unsigned char first_content[BLOCK];
  int known = 0, before = history[at / BLOCK % HISTORY];
  long newest = 0, first_change = from;
  may_count = 0;
  NEARBY(w) {
    if (!changes(w, at)) continue;
    if (w->called < first_change) first_change = w->called;
    if (!w->ok || (r->snapshot && SNAPSHOT_NEEDS_FLUSH ? w->durable_from : w->returned) >= from || w->losable_from < to) continue;
    known = 1;
    if (w->called > newest) newest = w->called;
  }
  NEARBY(w) {
    if (!changes(w, at) || w->called > to || (w->ok && w->returned < newest)) continue;
    if (w->op == DISCARD) return ANYTHING;
    allow(w, block(w, at));
  }
  if (before & MAY_LAND) return ANYTHING;
  if (known) return ONLY;
  if (before & DISCARDED || !CHECK_UNWRITTEN) return ANYTHING;
  if (before) return NOT_ONLY;
  if (variable("BASE")) {
    memset(first_content, 0, BLOCK);
    need(base < 0 || pread(base, first_content, BLOCK, at) >= 0, "BASE");
    allow(NULL, first_content);
    return ONLY;
  }
  NEARBY(e) if (CHECK_AT_REST && saw(e, at) && !e->snapshot && e->returned < first_change) {
    allow(e, block(e, at));
    return ONLY;
  }
  return NOT_ONLY;
}

static struct mark *mark_of(unsigned char *p) {
  struct mark *m = (struct mark *)p;
  return m->process == process && m->inverse == ~process ? m : NULL;
}

/* wrong_at is the offset of the first byte that nothing explains, or -1. */
static int64_t wrong_at(struct step *r, int64_t at, long from, long to) {
  unsigned char *got = block(r, at);
  enum knowledge knowledge = expect(r, at, from, to);
  if (knowledge == ANYTHING) return -1;
  for (int w = 0; w < may_count; w++)
    if (!memcmp(got, may[w].data, BLOCK)) return -1;
  for (int i = 0; knowledge == ONLY && i < BLOCK; i++) {
    int fits = 0;
    for (int w = 0; w < may_count; w++) fits |= got[i] == may[w].data[i];
    if (!fits) return at + (i % SECTOR < 32 ? i - i % SECTOR : i);
  }
  for (int i = 0; knowledge == NOT_ONLY && i < BLOCK; i += SECTOR) {
    struct mark *m = mark_of(got + i);
    if (m && m->offset != at + i) return at + i;
    NEARBY(w) if (m && changes(w, at) && w->called > to && !memcmp(got + i, block(w, at) + i, SECTOR)) return at + i;
  }
  return knowledge == NOT_ONLY && !history[at / BLOCK % HISTORY] && all(got, POISON) ? at : -1;
}

static void describe(unsigned char *p, int64_t byte) {
  struct mark *m = mark_of(p + byte % BLOCK / SECTOR * SECTOR);
  if (all(p, 0)) printf("zeros");
  else if (all(p, POISON)) printf("nothing, since the buffer was not filled");
  else if (m) printf("the data of step %u in round %u, written at offset %#llx", m->step % STEPS, m->round, (long long)m->offset);
  else printf("data that names no write of this program");
}

static void accuse(struct step *r, int64_t byte) {
  printf("FAILED in round %u: step %d, a %s%s, is wrong at offset %#llx.\n", round_, (int)(r - run) % STEPS, NAMES[r->op], r->snapshot ? " of a snapshot" : "", (long long)byte);
  if (!may_count) printf("  expected: what was there before\n");
  for (int i = 0; i < may_count; i++) {
    printf("  %s ", i ? "      or:" : "expected:");
    describe(may[i].data, byte);
    if (may[i].step) printf(" (step %d, a %s)\n", (int)(may[i].step - run) % STEPS, NAMES[may[i].step->op]);
    else printf(" (the base)\n");
  }
  printf("       got: ");
  describe(block(r, byte - byte % BLOCK), byte);
  printf(byte % SECTOR ? ", up to that offset\n" : "\n");
  exit(1);
}

/* Two reads of a snapshot agree, and so do two of the volume with no change around or between them. */
static void check_at_rest(struct step *r, int64_t at, enum knowledge knowledge) {
  int raced = may_count > 1 || (knowledge == NOT_ONLY && (may_count || history[at / BLOCK % HISTORY]));
  if (!r->snapshot && (!CHECK_AT_REST || (raced && !RACES_SETTLE))) return;
  NEARBY(e) {
    if (!saw(e, at) || e->snapshot != r->snapshot || e->returned > r->called || crash_between(e->called, r->returned)) continue;
    int at_rest = 1;
    NEARBY(w) at_rest &= r->snapshot || !changes(w, at) || (w->ok && w->returned < e->called) || w->called > r->returned;
    if (!at_rest || !memcmp(block(r, at), block(e, at), BLOCK)) continue;
    may_count = 0;
    allow(e, block(e, at));
    accuse(r, at);
  }
}

static int is_judged(struct step *r) {
  return (r->op == READ || r->op == MAP) && r->ok && !(r->snapshot && crash_between(r->snapshot->called, r->returned));
}

static void check_read(struct step *r) {
  struct step *when = r->snapshot ? r->snapshot : r;
  gather(r, r);
  for (int64_t at = r->offset; at < r->offset + r->length; at += BLOCK) {
    if (!block(r, at)) continue;
    int64_t byte = wrong_at(r, at, when->called, when->returned);
    if (byte >= 0) accuse(r, byte);
    enum knowledge knowledge = expect(r, at, when->called, when->returned);
    if (knowledge != ANYTHING) check_at_rest(r, at, knowledge);
  }
}

static int right_at(long moment, struct step *snapshot, struct step *steps) {
  for (struct step *r = steps; r < steps + STEPS; r++)
    for (int64_t at = r->offset; r->snapshot == snapshot && is_judged(r) && at < r->offset + r->length; at += BLOCK)
      if (wrong_at(r, at, moment, moment) >= 0) return 0;
  return 1;
}

/* A snapshot is right at one moment. Only its own call and those of writes can make it so. */
static void check_moment(struct step *snapshot, struct step *steps) {
  gather(steps, steps + STEPS - 1);
  int right = right_at(snapshot->called, snapshot, steps);
  NEARBY(w) if (!right && is_change(w) && snapshot->called < w->called && w->called < snapshot->returned) right = right_at(w->called, snapshot, steps);
  if (right) return;
  printf("FAILED in round %u: the snapshot of step %d is right for each block, but at no single moment.\n", round_, (int)(snapshot - run));
  exit(1);
}

static void check_readable(struct step *r) {
  enum { TRIES = 30 };
  gather(r, r);
  for (int64_t at = r->offset; at < r->offset + r->length; at += BLOCK) {
    int sure = expect(r, at, ticks + 1, ticks + 1) == ONLY, failures = 0;
    for (int w = 0; w < may_count; w++) sure &= may[w].step && is_change(may[w].step) && may[w].step->ok && may[w].step->losable_from == LONG_MAX;
    while (sure && failures < TRIES && !probe(route[0], at) && another_block_reads(route[0], at)) failures++;
    if (failures < TRIES) continue;
    printf("FAILED in round %u: offset %#llx holds acknowledged data, and failed to read %d times while another block did not.\n", round_, (long long)at, TRIES);
    exit(1);
  }
}

static void check_answerable(struct step *query) {
  for (int tries = 1; tries < 3 && !query->ok; tries++) {
    send_on(query->link, query);
    await_request(query);
  }
  if (query->ok || !probe(query->link, query->offset)) return;
  printf("FAILED in round %u: step %d, a map query at offset %#llx, was refused three times, though a read there succeeds.\n", round_, (int)(query - run) % STEPS, (long long)query->offset);
  exit(1);
}

static void check_round(void) {
  EACH(w) if (is_change(w)) note_durability(w);
  EACH(r) {
    if (LOOK_FOR == WRONG_DATA && is_judged(r)) check_read(r);
    if (LOOK_FOR == UNREADABLE && r->op == WRITE) check_readable(r);
    if (LOOK_FOR == MAP_REFUSED && r->op == MAP && r->length) check_answerable(r);
    for (int p = 0; LOOK_FOR == WRONG_DATA && r->op == SNAPSHOT && p < PLACES; p++) check_moment(r, run + p * STEPS);
  }
  int fenced = variable("SERVER") && !variable("CRASH_CMD") && !variable("ALLOW_SERVED") && !sent[COMMAND];
  EACH(s) {
    int may_land = !s->ok && !(fenced && s->opening != openings);
    for (int64_t at = s->offset; is_change(s) && at < s->offset + s->length; at += BLOCK)
      history[at / BLOCK % HISTORY] |= WRITTEN | (s->op == DISCARD ? DISCARDED : 0) | (may_land ? MAY_LAND : 0);
    s->length = s->ok = 0;
  }
}
