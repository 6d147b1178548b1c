// The floor: /bin/true with its output piped, and nothing else. It speaks the workers' protocol.

#define _GNU_SOURCE
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now_ms(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

static void run(void) {
  char *argv[] = {"/bin/true", NULL}, byte;
  int pipes[2][2];
  pid_t pid;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < 2; i++) {
    if (pipe2(pipes[i], O_CLOEXEC) != 0) exit(1);
    posix_spawn_file_actions_adddup2(&actions, pipes[i][1], i + 1);
  }
  if (posix_spawn(&pid, argv[0], &actions, NULL, argv, environ) != 0) exit(1);
  posix_spawn_file_actions_destroy(&actions);
  for (int i = 0; i < 2; i++) close(pipes[i][1]);
  for (int i = 0; i < 2; i++) {
    while (read(pipes[i][0], &byte, 1) > 0) {}
    close(pipes[i][0]);
  }
  waitpid(pid, NULL, 0);
}

int main(void) {
  for (int count; scanf("%*s %d", &count) == 1; fflush(stdout)) {
    for (int i = 0; i < count; i++) {
      double began = now_ms();
      run();
      printf("%c%f", i == 0 ? '[' : ',', now_ms() - began);
    }
    puts("]");
  }
}
