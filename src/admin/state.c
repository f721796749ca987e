#include "admin/state.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "audit/signer.h"
#include "base/diag.h"
#include "db/db.h"

#define LOCK_FILE "lock"
#define SOCKET_FILE "admin.sock"

enum { OPEN_BYTE, SERVER_BYTE };
enum { PAUSE_NS = 20000000 };

DEFINE_OWNED(DIR, closedir)

void state_folder_cleanup(state_folder *s) {
    descriptor_cleanup(&s->lock);
    descriptor_cleanup(&s->folder);
}

static kvs_status fail_to_open(const state_folder *s) {
    if (errno == ENOENT)
        return FAIL(KVS_NOT_FOUND, "the state folder %s does not exist", s->path);
    if (errno == EACCES)
        return FAIL(KVS_DENIED, "cannot open the state folder %s; run kvseal as its owner",
                    s->path);
    return FAIL_ERRNO("cannot open the state folder %s", s->path);
}

static kvs_status open_folder(state_folder *s) {
    if (s->folder < 0)
        s->folder = open(s->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return s->folder < 0 ? fail_to_open(s) : KVS_OK;
}

static kvs_status open_lock(state_folder *s, int flags) {
    TRY(open_folder(s));
    if (s->lock < 0)
        s->lock = openat(s->folder, LOCK_FILE, flags | O_RDWR | O_CLOEXEC | O_NOFOLLOW, 0600);
    return s->lock < 0 ? fail_to_open(s) : KVS_OK;
}

static void guard_process(void) {
    umask(077);
    /* Engines inherit the limit, and their memory is the cache in clear. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
#ifndef __SANITIZE_ADDRESS__ /* LeakSanitizer must trace the process */
    /* The limit alone does not stop a core that is piped to a program. */
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
#endif
}

/* Whether changing the folder's mode can lock nobody out of something else. */
static bool is_ours_alone(const state_folder *s) {
    if (faccessat(s->folder, DB_FILE, F_OK, 0) == 0 ||
        faccessat(s->folder, SIGNER_FILE, F_OK, 0) == 0)
        return true;
    OWNED(DIR) listing = opendir(s->path);
    if (!listing)
        return false;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        slice name = slice_text(entry->d_name);
        if (!slice_is(name, ".") && !slice_is(name, "..") && !slice_is(name, "lost+found") &&
            !slice_is(name, LOCK_FILE))
            return false;
    }
    return true;
}

static kvs_status make_private(const state_folder *s) {
    struct stat info;
    if (fstat(s->folder, &info) != 0)
        return fail_to_open(s);
    /* Even root is refused: it would leave files that the owner's server cannot open. */
    if (info.st_uid != geteuid())
        return FAIL(KVS_DENIED,
                    "the state folder %s belongs to user %u; run kvseal as that user, or set "
                    "`state` to a new folder",
                    s->path, info.st_uid);
    if (!(info.st_mode & 077))
        return KVS_OK;
    if ((info.st_mode & S_ISVTX) || !is_ours_alone(s))
        return FAIL(KVS_DENIED,
                    "the state folder %s is open to other users and is not kvseal's alone; set "
                    "`state` to a new folder, or run chmod 700 on it",
                    s->path);
    if (fchmod(s->folder, 0700) != 0)
        return FAIL_ERRNO("cannot make the state folder %s private", s->path);
    diag(DIAG_WARNING, "the state folder %s was open to other users (mode %03o); it is now 700",
         s->path, info.st_mode & 0777);
    return KVS_OK;
}

kvs_status state_prepare(state_folder *s) {
    guard_process();
    TRY(file_make_folder(s->path));
    TRY(open_folder(s));
    TRY(make_private(s));
    return open_lock(s, O_CREAT);
}

static struct flock byte_lock(off_t byte) {
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

/* KVS_BUSY if it is held. The holder's id is 0 if it is in another container, or just let go. */
static kvs_status take(const state_folder *s, off_t byte, int *holder) {
    struct flock lock = byte_lock(byte);
    if (fcntl(s->lock, F_SETLK, &lock) == 0)
        return KVS_OK;
    if ((errno != EAGAIN && errno != EACCES) || fcntl(s->lock, F_GETLK, &lock) != 0)
        return FAIL_ERRNO("cannot lock the state folder %s", s->path);
    *holder = lock.l_pid;
    return KVS_BUSY;
}

kvs_status state_claim_server(state_folder *s) {
    int holder = 0;
    kvs_status status = take(s, SERVER_BYTE, &holder);
    if (status != KVS_BUSY)
        return status;
    return FAIL(KVS_CONFLICT,
                "another server (process %d) is already running on the state folder %s; stop it, "
                "or set `state` to another folder",
                holder, s->path);
}

kvs_status state_lock(state_folder *s) {
    int holder = 0;
    kvs_status status = take(s, OPEN_BYTE, &holder);
    if (status != KVS_BUSY)
        return status;
    return FAIL(KVS_BUSY, "another kvseal (process %d) has %s open", holder, s->path);
}

void state_pause(void) {
    nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
}

kvs_status state_has_server(state_folder *s, bool *out) {
    *out = false;
    kvs_status status = open_lock(s, 0);
    if (status != KVS_OK)
        return status == KVS_NOT_FOUND ? KVS_OK : status;
    struct flock lock = byte_lock(SERVER_BYTE);
    if (fcntl(s->lock, F_GETLK, &lock) != 0)
        return FAIL_ERRNO("cannot test the lock of the state folder %s", s->path);
    *out = lock.l_type != F_UNLCK;
    return KVS_OK;
}

kvs_status state_socket_path(state_folder *s, char out[STATE_SOCKET_PATH_MAX]) {
    if (snprintf(out, STATE_SOCKET_PATH_MAX, "%s/" SOCKET_FILE, s->path) < STATE_SOCKET_PATH_MAX)
        return KVS_OK;
    TRY(open_folder(s));
    snprintf(out, STATE_SOCKET_PATH_MAX, "/proc/self/fd/%d/" SOCKET_FILE, s->folder);
    return KVS_OK;
}
