// Hands the chunks of one job at a time to a leader and any number of helper threads.
//
// The leader works too, so a job ends however few helpers have arrived. A round of
// selection is shorter than the time to wake a thread, so idle threads poll for a moment
// before they sleep.
#pragma once
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <new>
#include <thread>

#include "float_mode.hpp"

class Crew {
    typedef std::chrono::steady_clock Clock;

public:
    typedef void (*Work)(void* job, std::ptrdiff_t chunk, int member);

    int size = 1;
    std::atomic<bool> cancelled{false}, out_of_memory{false};
    void (*check_signals)(void* owner) = nullptr;  // It may set `cancelled`.
    void* owner = nullptr;

    // For the leader, who is member 0: does every chunk, unless the job is cancelled.
    void run(Work new_work, void* new_job, std::ptrdiff_t n_chunks) {
        work = new_work;
        job = new_job;
        total = n_chunks;
        unfinished = n_chunks;
        unclaimed = n_chunks;
        wake();
        take_part(0);
        while (!await([this] { return unfinished == 0; })) interrupted(0);
    }

    // The same for an object with a method `run(chunk, member)`.
    template <class Job>
    void spread(Job& object, std::ptrdiff_t n_chunks) {
        run([](void* self, std::ptrdiff_t chunk, int by) { ((Job*)self)->run(chunk, by); },
            &object, n_chunks);
    }

    // For helpers: takes part in every job until the crew is closed.
    void serve(int member) {
        while (!closed)
            if (await([this] { return unclaimed > 0 || closed; })) take_part(member);
    }

    void close() {
        closed = true;
        wake();
    }

    // Tells a long chunk whether to give up.
    bool interrupted(int member) {
        if (member == 0 && check_signals && signals_due()) {
            const FloatMode usual(false);
            check_signals(owner);
        }
        return cancelled;
    }

private:
    void take_part(int member) {
        for (std::ptrdiff_t chunk; (chunk = claim()) >= 0;) {
            try {
                if (!interrupted(member)) work(job, chunk, member);
            } catch (const std::bad_alloc&) {
                out_of_memory = cancelled = true;
            }
            if (--unfinished == 0) wake();
        }
    }

    // The next chunk, or -1.
    std::ptrdiff_t claim() {
        std::ptrdiff_t left = unclaimed;
        while (left > 0)
            if (unclaimed.compare_exchange_weak(left, left - 1)) return total - left;
        return -1;
    }

    // True at most once in 50 ms.
    bool signals_due() {
        const Clock::time_point now = Clock::now();
        if (now - checked < std::chrono::milliseconds(50)) return false;
        checked = now;
        return true;
    }

    template <class Condition>
    bool await(Condition ready) {
        if (ready()) return true;
        const Clock::time_point start = Clock::now();
        for (Clock::duration waited{}; waited < std::chrono::microseconds(1000);
             waited = Clock::now() - start) {
            if (ready()) return true;
            if (waited > std::chrono::microseconds(20)) std::this_thread::yield();
        }
        std::unique_lock<std::mutex> lock(mutex);
        ++sleepers;
        const bool met = changed.wait_for(lock, std::chrono::milliseconds(50), ready);
        --sleepers;
        return met;
    }

    void wake() {
        if (sleepers == 0) return;
        std::lock_guard<std::mutex> lock(mutex);
        changed.notify_all();
    }

    Work work = nullptr;
    void* job = nullptr;
    std::atomic<std::ptrdiff_t> total{0}, unclaimed{0}, unfinished{0}, sleepers{0};
    std::atomic<bool> closed{false};
    std::mutex mutex;
    std::condition_variable changed;
    Clock::time_point checked = Clock::now();
};
