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
#include <thread>

class Queue {
    typedef std::chrono::steady_clock Clock;

public:
    std::atomic<bool> cancelled{false};

    void post(std::ptrdiff_t n_chunks) {
        total = n_chunks;
        unfinished = n_chunks;
        unclaimed = n_chunks;
        wake();
    }

    // The next chunk, or -1.
    std::ptrdiff_t claim() {
        std::ptrdiff_t left = unclaimed;
        while (left > 0)
            if (unclaimed.compare_exchange_weak(left, left - 1)) return total - left;
        return -1;
    }

    void finish() {
        if (--unfinished == 0) wake();
    }

    void close() {
        closed = true;
        wake();
    }

    // For helpers. False once the queue is closed.
    bool await_job() {
        while (!await([this] { return unclaimed > 0 || closed; })) {
        }
        return !closed;
    }

    // For the leader. False if the job is still running after a short while.
    bool await_end() {
        return await([this] { return unfinished == 0; });
    }

    // For the leader: true at most once in 50 ms.
    bool signals_due() {
        const Clock::time_point now = Clock::now();
        if (now - checked < std::chrono::milliseconds(50)) return false;
        checked = now;
        return true;
    }

private:
    template <class Condition>
    bool await(Condition ready) {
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

    std::atomic<std::ptrdiff_t> total{0}, unclaimed{0}, unfinished{0}, sleepers{0};
    std::atomic<bool> closed{false};
    std::mutex mutex;
    std::condition_variable changed;
    Clock::time_point checked = Clock::now();
};
