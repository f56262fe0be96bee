//! The writes: actions, status and Events.

use k8s_openapi::api::core::v1::{ObjectReference, Pod, Service};
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions},
    runtime::events::{Event, EventType, Recorder},
};
use serde_json::json;
use sheaf_crds::{VectorIndex, VectorIndexStatus};

use crate::{
    Reason, Verdict, build,
    controller::{Context, index_resource},
    names::MANAGER,
    plan::Action,
    rpc,
};

/// The API server's bound on the note of an Event.
const MAX_NOTE_BYTES: usize = 1024;

/// Takes one action. If it fails, gives the verdict to report instead of the planned one.
pub(crate) async fn action(
    context: &Context,
    index: &VectorIndex,
    action: &Action,
) -> Result<(), Verdict> {
    let namespace = index.namespace().unwrap_or_default();
    let pods = Api::<Pod>::namespaced(context.client.clone(), &namespace);
    let services = Api::<Service>::namespaced(context.client.clone(), &namespace);
    let create = PostParams {
        field_manager: Some(MANAGER.into()),
        dry_run: false,
    };
    let failed = |error: kube::Error| match error {
        kube::Error::Api(status)
            if status.is_forbidden()
                || status.is_invalid()
                || status.is_already_exists()
                || status.code == 400 =>
        {
            Reason::Refused.because(format_args!("cannot {action}: {}", status.message))
        }
        other => Reason::StartingWorkers.because(format_args!("cannot {action} yet: {other}")),
    };

    let (label, event, outcome) = match action {
        Action::CreateService => {
            let created = services.create(&create, &build::service(index)).await;
            let outcome = created.map(drop).map_err(failed);
            ("create_service", "ServiceCreated", outcome)
        }
        Action::RepairService => {
            // A merge would keep a key that was added to the selector, so that goes first.
            let (name, service) = (index.name_any(), build::service(index));
            let repaired = async {
                let cleared = Patch::Merge(json!({ "spec": { "selector": null } }));
                (services.patch(&name, &PatchParams::default(), &cleared)).await?;
                let whole = Patch::Merge(json!({ "spec": service.spec }));
                services.patch(&name, &PatchParams::default(), &whole).await
            };
            let outcome = repaired.await.map(drop).map_err(failed);
            ("repair_service", "ServiceRepaired", outcome)
        }
        Action::CreatePod(plan) => {
            let pod = build::pod(index, &context.worker, plan);
            let outcome = pods.create(&create, &pod).await.map(drop).map_err(failed);
            ("create_pod", "WorkerCreated", outcome)
        }
        Action::DeletePod { name, uid, .. } => {
            let only_that_pod = DeleteParams::default().preconditions(Preconditions {
                uid: Some(uid.clone()),
                resource_version: None,
            });
            let outcome = match pods.delete(name, &only_that_pod).await {
                Err(kube::Error::Api(gone)) if gone.is_not_found() || gone.is_conflict() => Ok(()),
                deleted => deleted.map(drop).map_err(failed),
            };
            ("delete_pod", "WorkerDeleted", outcome)
        }
        Action::ProposeLayout { through, layout } => {
            let committed = rpc::propose_layout(*through, layout.clone()).await;
            let outcome = committed.map_err(|why| {
                let epoch = layout.epoch;
                Reason::CommittingLayout.because(format_args!("layout {epoch}: {why}"))
            });
            ("propose_layout", "LayoutCommitted", outcome)
        }
    };
    context.metrics.wrote(label, outcome.is_ok());
    if outcome.is_ok() {
        let event = Event {
            type_: EventType::Normal,
            reason: event.into(),
            note: Some(action.to_string()),
            action: label.into(),
            secondary: None,
        };
        publish(context, &index.object_ref(&()), event).await;
    }
    outcome
}

/// Writes `status` if it differs from `old`, with an Event if the reason has changed.
pub(crate) async fn status(
    context: &Context,
    index: &DynamicObject,
    old: Option<&VectorIndexStatus>,
    status: &VectorIndexStatus,
    verdict: &Verdict,
) -> kube::Result<()> {
    if old == Some(status) {
        return Ok(());
    }
    let resource = index_resource();
    let patch = Patch::Apply(json!({
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": { "uid": index.uid() },
        "status": status,
    }));
    let (api, name) = (context.indexes(index), index.name_any());
    let params = PatchParams::apply(MANAGER).force();
    let written = api.patch_status(&name, &params, &patch).await;
    context.metrics.wrote("write_status", written.is_ok());
    written?;

    let reason = verdict.reason.to_string();
    let mut conditions = old.into_iter().flat_map(|old| &old.conditions);
    if !conditions.any(|old| old.type_ == "Ready" && old.reason == reason) {
        let event = Event {
            type_: if verdict.reason.is_alarming() {
                EventType::Warning
            } else {
                EventType::Normal
            },
            reason,
            note: Some(verdict.message.clone()),
            action: "reconcile".into(),
            secondary: None,
        };
        publish(context, &index.object_ref(&resource), event).await;
    }
    Ok(())
}

/// Logs an Event and records it. One that is lost fails nothing.
async fn publish(context: &Context, index: &ObjectReference, mut event: Event) {
    if let Some(note) = &mut event.note {
        tracing::info!(reason = %event.reason, "{note}");
        note.truncate(note.floor_char_boundary(MAX_NOTE_BYTES));
    }
    // A lasting recorder would fold this into an earlier Event of that reason, under its note.
    let recorder = Recorder::new(context.client.clone(), MANAGER.into());
    if let Err(error) = recorder.publish(&event, index).await {
        tracing::warn!(%error, "cannot record an Event");
    }
}
