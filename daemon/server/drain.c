#include "daemon/server/drain.h"

#include "daemon/base/process.h"
#include "daemon/server/connection.h"

enum { DRAINING_TICK_MS = 5, LONGEST_DRAIN_MS = 30000, REMOTE_DRAIN_MS = 1000 };

bool drain_queues_are_idle(const Daemon *daemon) {
    return serial_is_idle(&daemon->parser) && serial_is_idle(&daemon->reader) &&
           serial_is_idle(&daemon->writer) && serial_is_idle(&daemon->syncer);
}

bool drain_has_calls(const Daemon *daemon) {
    return daemon->call_count || daemon->background_count;
}

bool drain_is_done(Daemon *daemon, uint64_t now) {
    if (now - daemon->draining_since >= LONGEST_DRAIN_MS)
        return true;
    if (drain_has_calls(daemon) || !connections_are_done(daemon) || !drain_queues_are_idle(daemon))
        return false;
    return !daemon->remote || remote_is_idle(daemon->remote) || now - daemon->last_active >= REMOTE_DRAIN_MS;
}

void drain_begin(Daemon *daemon, const char *why) {
    if (daemon->draining)
        return;
    log_at(LOG_INFO, "stopping: %s", why);
    daemon->draining = true;
    process_stay_down();
    daemon->draining_since = uv_now(&daemon->loop);
    listener_withdraw(&daemon->listener);
    connections_drain(daemon);
    uv_timer_set_repeat(&daemon->tick, DRAINING_TICK_MS);
    uv_timer_again(&daemon->tick);
}
