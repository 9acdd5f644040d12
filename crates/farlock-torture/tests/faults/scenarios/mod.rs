//! Each scenario is written once, and crossed here with the deployments that it applies to.

mod crowds;
mod network;
mod processes;
mod servers;

use std::time::Duration;

use farlock::{ErrorKind, Lock, LockExt};
use farlock_testkit::{Flow, Proxy};
use farlock_torture::deployments::*;
use tokio::time::sleep;

use crate::stage::*;

macro_rules! tests {
    ($deployment:ident; $($module:ident::$scenario:ident)*) => {$(
        #[test]
        fn $scenario() {
            crate::stage::play(super::$deployment, super::$module::$scenario);
        }
    )*};
}

macro_rules! scenarios {
    ($deployment:ident, anywhere) => {
        tests! { $deployment;
            processes::frozen_holder_knows_on_waking_and_its_write_is_refused
            crowds::many_clients_race_on_new_names_during_the_sweep
            servers::handler_dropped_with_its_commit_in_flight_hands_over_after_it
        }
    };
    ($deployment:ident, network) => {
        tests! { $deployment;
            network::acquire_dropped_while_the_network_holds_its_grant_is_released
            network::holder_cut_off_is_told_before_its_successor_is_granted
            network::grant_held_up_past_its_lease_gives_no_guard
            network::lost_replies_give_one_hold_and_harm_no_successor
            network::claim_that_arrives_after_its_release_costs_one_lease_at_most
            network::release_while_disconnected_arrives_after_healing
            network::silent_connections_are_replaced_in_time
            network::release_during_a_waiters_reconnect_is_not_missed
            crowds::thousands_of_waits_share_a_few_connections_across_a_reset
            processes::client_clocks_an_hour_apart_make_no_difference
        }
    };
    ($deployment:ident, queues) => {
        tests! { $deployment; processes::killed_process_with_fifty_places_costs_one_lease }
    };
    ($deployment:ident, wipe) => {
        #[test]
        fn fences_rise_across_an_empty_restart() {
            super::servers::fences_rise_across_an_empty_restart(super::$deployment);
        }
    };
    ($deployment:ident, $flavor:ident) => {
        #[test]
        fn database_time_zones_make_no_difference() {
            let flavor = farlock_testkit::mysql::Flavor::$flavor;
            super::servers::database_time_zones_make_no_difference(flavor);
        }
    };
    ($($module:ident: $deployment:ident [$($group:ident)*])*) => {$(
        mod $module {
            $(scenarios!($deployment, $group);)*
        }
    )*};
}

scenarios! {
    redis: REDIS [anywhere network queues wipe]
    sentinel: SENTINEL [anywhere network queues]
    cluster: CLUSTER [anywhere network queues]
    redlock: REDLOCK [anywhere network wipe]
    mariadb: MARIADB [anywhere network queues wipe MariaDb]
    conda_mysql: MYSQL [anywhere network queues wipe Mysql]
    sqlite: SQLITE [anywhere queues wipe]
    zookeeper: ZOOKEEPER [anywhere network queues wipe]
}
