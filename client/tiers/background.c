// The thread that makes tiers, so that no launch waits for a compiler, or for the device's queue, as loading
// a module does. The first kernel with automatic tiers starts it, and it sleeps until a launch has a wish.
// A tier that cannot be made is no error: the general code goes on serving.
#include "client/status.h"
#include "client/tiers/tiers.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static struct {
    pthread_once_t once;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    sem_t wishes; // posting takes no lock
    Tiers *enrolled;
    const Tiers *at_work_on;
    atomic_bool is_called_off; // that work
    bool is_running, is_loading, is_exiting;
} background = {
    .once = PTHREAD_ONCE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static void lock(void) {
    pthread_mutex_lock(&background.lock);
}

static void unlock(void) {
    pthread_mutex_unlock(&background.lock);
}

static void await_change(void) {
    pthread_cond_wait(&background.changed, &background.lock);
}

static Tiers *find_wish(void) {
    Tiers *tiers = background.enrolled;
    while (tiers && tiers->wish_state != WISH_MADE)
        tiers = tiers->next;
    return tiers;
}

// In place of the kernel's own `cancelled`: the program's code runs on the program's threads.
static bool is_called_off(void) {
    return background.is_called_off;
}

// Entered and left with the lock held.
static void grant(Tiers *tiers) {
    Error ignored;
    Code *code;
    background.at_work_on = tiers;
    background.is_called_off = false;
    unlock();
    tiers_fetch(tiers, &tiers->wish, is_called_off, &code, &ignored);
    lock();
    background.is_loading = code && !background.is_called_off;
    if (background.is_loading) {
        unlock();
        const Runtime *runtime = tiers->general->device.runtime;
        if (runtime->ignore_captures)
            runtime->ignore_captures();
        tiers_load(tiers, &tiers->wish, code, &ignored);
        lock();
    } else {
        code_free(code);
    }
    tiers->wish_state = WISH_NONE;
    background.is_loading = false;
    background.at_work_on = NULL;
    pthread_cond_broadcast(&background.changed);
}

static void *serve(void *unused) {
    for (;;) {
        lock();
        for (Tiers *tiers; !background.is_exiting && (tiers = find_wish());)
            grant(tiers);
        unlock();
        sem_wait(&background.wishes);
    }
    return unused;
}

// A GPU runtime takes itself apart at exit, which a load must not overlap. A compile may be left behind.
static void stop_loading(void) {
    lock();
    background.is_exiting = true;
    background.is_called_off = true;
    pthread_cond_broadcast(&background.changed);
    while (background.is_loading)
        await_change();
    unlock();
}

// A child has no thread until it compiles a kernel with tiers.
static void restart_in_child(void) {
    background.is_running = background.is_loading = false;
    background.at_work_on = NULL;
    pthread_cond_init(&background.changed, NULL);
    sem_init(&background.wishes, 0, 0);
    unlock();
}

static void set_up(void) {
    sem_init(&background.wishes, 0, 0);
    pthread_atfork(lock, unlock, restart_in_child);
}

// The program's signals are for the program's threads.
static int start_thread(void) {
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(&thread, NULL, serve, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!failure) {
        pthread_setname_np(thread, "weft-tiers");
        pthread_detach(thread);
    }
    return failure;
}

// Handlers run last first, so ours is registered anew after each runtime has registered its own.
static void stop_before(const Runtime *runtime) {
    static const Runtime *known[4];
    for (size_t i = 0; i < sizeof known / sizeof(Runtime *) && known[i] != runtime; i++)
        if (!known[i]) {
            known[i] = atexit(stop_loading) == 0 ? runtime : NULL;
            break;
        }
}

// The thread never ends, so no dlclose() may unmap its code: libweft.so, or a plug-in that has libweft.a.
static void stay_loaded(void) {
    static atomic_bool is_done;
    Dl_info info;
    struct link_map *own;
    if (!atomic_exchange(&is_done, true) && dladdr1(&is_done, &info, (void **)&own, RTLD_DL_LINKMAP) &&
        *own->l_name)
        dlopen(own->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

bool background_enrol(Tiers *tiers, Error *error) {
    stay_loaded();
    pthread_once(&background.once, set_up);
    lock();
    int failure = background.is_running ? 0 : start_thread();
    background.is_running = !failure;
    stop_before(tiers->general->device.runtime);
    tiers->next = background.enrolled;
    background.enrolled = tiers;
    unlock();
    return !failure ||
           fail(error, ERROR_OUT_OF_MEMORY, NULL, "cannot start the thread for tiers: %s", strerror(failure));
}

void background_withdraw(Tiers *tiers) {
    lock();
    while (background.at_work_on == tiers) {
        background.is_called_off = true;
        await_change();
    }
    Tiers **link = &background.enrolled;
    while (*link != tiers)
        link = &(*link)->next;
    *link = tiers->next;
    pthread_cond_broadcast(&background.changed);
    unlock();
}

void background_wake(void) {
    sem_post(&background.wishes);
}

void weft_wait_for_tiers(void) {
    lock();
    while (background.is_running && !background.is_exiting && find_wish())
        await_change();
    unlock();
}
