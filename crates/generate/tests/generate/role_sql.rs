//! A role's connection limit.

use pgheadroom_generate::role_sql;

use crate::support::*;

#[test]
fn without_replicas_a_role_allows_for_what_the_autoscaler_is_given() {
    let with = |settings: &str| role_sql(&without_replicas().read(settings).subject(), None, false);
    assert!(with("db.max_connections=203").unwrap().contains("CONNECTION LIMIT 200;"));
    assert_unknown(with(""), "replicas=N");
}

#[test]
fn a_roles_limit_is_for_the_real_login_and_counts_all_its_users() {
    let of =
        |name: &str, user: &str| deployment(name, 2, &format!("DATABASE_URL=postgres://{user}@db/shop | DB_POOL=5"));
    let folder = manifests(&(of("api", "shop") + &of("worker", "shop") + &of("reports", "reader")));
    for (service, role) in [("api", None), ("worker", Some("shop"))] {
        let file = role_sql(&folder.read("").service(service), role, false).unwrap();
        assert!(file.contains("ALTER ROLE \"shop\" CONNECTION LIMIT 30;") && !file.contains("\"api\""), "{file}");
    }
    folder.write("hidden.yaml", &deployment("hidden", 2, "DB_HOST=db | DB_POOL=5"));
    let input = folder.read("");
    assert!(role_sql(&input.service("api"), None, false).unwrap().contains("CONNECTION LIMIT 45;"));
    assert_unknown(role_sql(&input.service("hidden"), None, false), "give --role");
}

#[test]
fn a_shared_role_is_sized_for_all_who_share_it() {
    let with = |settings: &str| role_sql(&two_services("db", "").read(settings).service("small"), Some("app"), false);
    assert!(with("").unwrap().contains("\"app\" CONNECTION LIMIT 110;"));
    assert!(with("db.max_connections=50").unwrap().contains("\"app\" CONNECTION LIMIT 47;"));
}

#[test]
fn timeouts_are_set_only_when_they_are_asked_for() {
    let input = manifests(&deployment("api", 2, POOL_OF_10)).read("");
    assert!(!role_sql(&input.subject(), None, false).unwrap().contains("_timeout"));
    assert!(role_sql(&input.subject(), None, true).unwrap().contains("SET lock_timeout"));
}

#[test]
fn a_role_on_a_server_in_each_pod_allows_for_one_pod() {
    for spec in ["replicas: 4", ""] {
        let sql = role_sql(&with_own_server(spec).read("").subject(), None, false).unwrap();
        assert!(sql.contains("CONNECTION LIMIT 10;"), "{sql}");
    }
}
