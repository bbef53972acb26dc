/* Start a shell command and wait for it. It has no time-out, and its errors are not kept. */
#include "plain.h"
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

int commands(char *script, size_t count)
{
    char *arguments[] = {"/bin/sh", "-c", "--", script, NULL};
    posix_spawn_file_actions_t discard;
    NEED(!posix_spawn_file_actions_init(&discard));
    NEED(!posix_spawn_file_actions_addopen(&discard, STDOUT_FILENO, "/dev/null", O_WRONLY, 0));
    for (; count > 0; count--) {
        pid_t child;
        int status;
        NEED(!posix_spawn(&child, arguments[0], &discard, NULL, arguments, environ));
        NEED(waitpid(child, &status, 0) == child && status == 0);
    }
    posix_spawn_file_actions_destroy(&discard);
    return 1;
}
