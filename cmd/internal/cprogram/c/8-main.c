
static struct link *claim_or_refuse(const char *path) {
  static struct link l;
  why_not = NULL;
  int opened = open_file(&l, path, EXCLUSIVE);
  refuse_if(!opened, path, why_not ? why_not : strerror(errno));
  return &l;
}

/* check_disks has the program only say whether it would refuse some block devices as busy, or as named twice. */
static int check_disks(char **paths) {
  while (*paths) claim_or_refuse(*paths++);
  return 0;
}

/* choose_wrap keeps the rounds within the range, and within a base that holds the steps. */
static void choose_wrap(void) {
  int64_t high = links[0].size < HIGH ? links[0].size : HIGH, base_bytes = base < 0 ? 0 : lseek(base, 0, SEEK_END);
  if (END <= base_bytes && base_bytes < high) high = base_bytes;
  wrap = ((high - LOW) / STRIDE - 1) * STRIDE;
}

int main(int argc, char **argv) {
  if (argc > 2 && !strcmp(argv[1], "--check")) return check_disks(argv + 2);
  if (argc != 1 + PATHS) {
    fprintf(stderr, "usage: %s DEVICE|FILE|NBD-URI%s\nThe data on it is destroyed.\n", argv[0], PATHS > 1 ? "..., one for each path" : "");
    return 2;
  }
  for (const char *const *name = NEEDED; *name; name++)
    if (!variable(*name)) {
      fprintf(stderr, "cannot go on: set %s, as the top of the source describes\n", *name);
      return 2;
    }
  under_keeper(0);
  targets = argv + 1;
  fatal = zeroed(sizeof *fatal, MAP_SHARED);
  history = zeroed(HISTORY, MAP_PRIVATE);
  srand((long)(now() * 1e6) ^ getpid());
  process = rand() | 0x80808080;
  if (variable("SERVER")) make_way_for_server();
  for (int path = 0; path < PATHS && variable("RESET_CMD") && !variable("SERVER"); path++)
    if (!is_nbd(targets[path]) && !access(targets[path], F_OK)) close_link(claim_or_refuse(targets[path]));
  run_command("RESET_CMD", 2, NULL, 0);
  if (variable("BASE") && strcmp(variable("BASE"), "zeros")) {
    base = open(variable("BASE"), O_RDONLY | O_CLOEXEC);
    need(base >= 0, "BASE");
  }
  if (variable("SERVER")) start_server();
  open_links(keeper ? TIMEOUT_SECONDS : 0);
  choose_wrap();

  for (double until = now() + (variable("DURATION") ? atof(variable("DURATION")) : 8); round_ < ROUNDS || (MAPS && round_ < 8) || now() < until; round_++) {
    shift = round_ % 2 && wrap > 0 ? rand() % (wrap / STRIDE) * STRIDE : 0;
    place = PLACES - 1;
    race();
    drain();
    for (int c = 0; c < CONNECTIONS; c++) follow(route[c]);
    check_round();
    EACH(s) close_link(&s->copy);
  }
  close_links();
  if (keeper) kill(keeper, ORDER_STOP);
  server_ends(TIMEOUT_SECONDS);
  for (enum op op = 0; op < OPS; op++)
    if (sent[op] && !succeeded[op]) {
      fprintf(stderr, "nothing was shown: every %s failed\n", NAMES[op]);
      return 2;
    }
  printf("passed %u rounds\n", round_);
  return 0;
}
