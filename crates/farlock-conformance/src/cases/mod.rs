//! The cases, each named for what it shows.
#![allow(missing_docs)]

pub mod cancellation;
pub mod faults;
pub mod input;
pub mod leases;
pub mod multi;
pub mod mutex;
pub mod operating;
pub mod operations;
pub mod reentry;
pub mod running;
pub mod rwlock;
pub mod semaphore;

use std::future::pending;
use std::task::Poll;
use std::time::Duration;

use farlock_core::backend::{Action, Op, Outcome};
use farlock_core::{
    Acquiring, ErrorKind, Guard, Handle, Lock, LockExt, Locks, Mode, Owner, Result,
};
use futures_util::future::{join_all, try_join_all};
use futures_util::poll;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep, timeout};

use crate::gauge::Gauge;
use crate::raw::{CLAIM, RELEASE};
use crate::scene::{
    PROMPT, Scene, Waiting, assert_busy, assert_busy_behind, assert_fails, assert_free, eventually,
    soon, take, unlock,
};
use crate::wire::{Wire, claims, releases, renewals};

#[doc(hidden)]
#[macro_export]
macro_rules! each_case {
    ($store:expr) => {
        $crate::tests! { $store;
            cancellation {
                acquire_dropped_at_any_poll_strands_nothing
                acquire_dropped_while_its_grant_is_held_up_is_released
                acquire_dropped_while_its_min_hold_is_set_leaves_none
                unlock_dropped_at_any_poll_still_releases
                waiter_cancelled_as_it_is_granted_passes_the_lock_on
                panicking_and_aborted_tasks_free_their_locks
                guards_drop_on_plain_threads_and_after_their_runtime
            }
            faults {
                lost_claim_reply_gives_one_claim
                claim_delivered_after_its_release_costs_one_lease_at_most
                lost_release_reply_harms_nobody
                release_while_cut_off_arrives_after_healing
                hold_survives_a_failed_renewal_and_a_short_outage
                lost_is_final_and_a_new_hold_is_renewed
                hold_removed_from_the_store_is_lost_and_not_re_created
                waiter_removed_from_the_store_queues_again
                grant_delayed_past_its_lease_gives_no_guard
                waiters_get_in_without_wake_ups
                release_before_a_waiter_listens_is_not_missed
                outage_is_unavailable_and_never_busy
            }
            input {
                names_are_exact
                namespaces_keep_locks_apart
                bad_requests_are_refused_without_the_store
                bad_leases_are_refused_without_the_store
            }
            leases {
                hold_and_place_in_line_outlast_many_leases
                dead_holder_is_replaced_within_a_lease
                dead_waiters_cost_one_lease_in_total
                dead_reader_does_not_ride_on_a_live_ones_renewals
                dead_holders_permits_come_back_together
                what_a_dead_client_left_is_swept_and_fences_still_rise
                blocked_runtime_keeps_its_holds_and_sends_its_releases
                max_hold_ends_a_hold_whose_guard_lives_on
                min_hold_outlasts_the_release_and_the_client
                min_hold_outlasts_a_crash
                min_hold_that_has_passed_changes_nothing
            }
            multi {
                multi_lock_takes_all_or_none
                opposite_multi_locks_make_progress
                multi_lock_defines_repeats_and_emptiness
                cancelled_multi_lock_frees_what_it_had
                multi_lock_renews_early_members_while_it_waits
                losing_one_member_loses_the_multi_lock
            }
            mutex {
                mutex_excludes_other_clients
                one_handle_excludes_join_branches
                one_handle_excludes_tasks_on_one_thread
                contended_mutex_has_one_holder_and_rising_fences
                fences_rise_from_hold_to_hold
                local_hand_off_lets_other_clients_in
                fair_mutex_grants_in_order_of_arrival
                fair_claims_of_one_client_keep_their_order
                timed_wait_ends_busy_or_granted
                dropped_guard_is_free_for_its_own_client_at_once
                clients_race_on_new_neighbouring_names
                many_names_are_held_at_once
            }
            operating {
                listing_shows_holders_and_waiters
                revoked_holder_is_told_and_keeps_its_place_until_it_drops
                revoked_hold_ends_with_its_lease
                revoke_ends_a_min_hold
            }
            operations {
                repeated_operations_change_nothing
                operations_touch_only_their_own_claim
                batch_keeps_its_order_and_one_failure_spares_the_rest
            }
            reentry {
                owner_re_enters_until_its_last_guard_goes
                owners_concurrent_calls_share_one_claim
                owner_holds_the_strongest_of_its_modes
                owners_upgrade_is_refused_at_once
                reading_owner_re_enters_behind_a_waiting_writer
                re_entry_after_a_loss_reports_it
            }
            running {
                run_holds_the_lock_for_the_work_only
                run_stops_the_work_when_the_lock_is_lost
                finished_work_gives_its_result_though_the_lock_was_lost
                shielded_work_finishes_before_the_next_holder
                shutdown_cancels_waiters_and_waits_for_holders
            }
            rwlock {
                readers_share_and_writers_exclude
                mutex_and_rwlock_of_one_name_exclude
                neither_readers_nor_writers_barge
                endless_readers_let_a_writer_in
                cancelled_writer_lets_readers_behind_it_in
                downgrade_admits_readers_and_keeps_the_fence
                downgraded_hold_keeps_a_writer_out_for_three_leases
                contended_rwlock_never_mixes_a_writer_with_anyone
            }
            semaphore {
                permits_are_weighted_and_granted_in_order
                smallest_limit_counts
                permits_and_other_modes_do_not_mix
                contended_semaphore_stays_within_its_limit
            }
        }
    };
}
