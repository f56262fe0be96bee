//! One index, one owner.

use std::time::Duration;

use sheaf_store::{Claim, TakeOver};
use tokio::time::sleep;

use crate::cluster::*;

fn claim(owner: &str, take_over: TakeOver) -> Claim {
    let owner = owner.to_owned();
    Claim { owner, take_over }
}

#[tokio::test(start_paused = true)]
async fn a_second_owner_is_refused_until_it_names_the_first_which_then_stops() {
    let mut cluster = Cluster::new();
    cluster.settings.claim = claim("east", TakeOver::No);
    let mut cluster = cluster.with_workers(2).await;
    cluster.via(0).upsert(DOCS, points(0..20, 0)).await.unwrap();

    let before = cluster.objects("").await;
    for take_over in [TakeOver::No, TakeOver::From("north".into())] {
        cluster.settings.claim = claim("west", take_over);
        let error = cluster.start(2).joined().await.unwrap_err();
        assert!(
            error.message.contains("belongs to `east`, not to `west`"),
            "{error}"
        );
        assert!(cluster.worker(2).report().faulty);
        cluster.kill(2);
    }
    assert_eq!(cluster.objects("").await, before);

    cluster.settings.claim = claim("west", TakeOver::From("east".into()));
    cluster.start(2).joined().await.unwrap();
    cluster.lay_out(&[2]).await;
    cluster
        .via(2)
        .upsert(DOCS, points(20..30, 0))
        .await
        .unwrap();
    assert_eq!(cluster.all_points(2).await, listed(0..30, 0));

    let last = cluster.last_slot().await;
    let refusals = [
        cluster.via(0).count(DOCS).await.unwrap_err(),
        cluster.via(1).delete(DOCS, ids([1])).await.unwrap_err(),
        cluster
            .worker(0)
            .propose_layout(layout(3, &[0]))
            .await
            .unwrap_err(),
    ];
    for refusal in refusals {
        assert!(
            refusal.message.contains("another owner has taken over"),
            "{refusal}"
        );
    }
    sleep(Duration::from_secs(60)).await;
    assert_eq!(cluster.last_slot().await, last);
    assert!(cluster.worker(1).report().faulty);
}
