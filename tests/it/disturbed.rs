//! A journal that something else changes while its server runs.

use serde_json::json;

use crate::project::Project;
use crate::server::{SERVE, Server};
use crate::serving::{event, project, verified};

const SEGMENT: &str = "journal/000001.backfold.jsonl";

/// A server that has acknowledged two events. `earlier` is a copy of its journal from after the first.
fn running(project: &Project) -> Server {
    let server = Server::start(project, &["--replay"]);
    server.client.post(&[event(3, "10:00", 111)]);
    project.shell("cp -r journal earlier").succeeded();
    server.client.post(&[event(4, "10:01", 222)]);
    server
}

/// In the script, `$s` is the segment. The server must refuse the row and stop. Gives what it said.
fn stopped_by(project: &Project, mut server: Server, script: &str, row: serde_json::Value) -> String {
    // Paused, it cannot see a change that is half made.
    let id = server.process.id();
    project.shell(&format!("s={SEGMENT}; kill -STOP {id}; {script}; kill -CONT {id}")).succeeded();
    let reply = server.client.call("/v1/events/e", &[], Some(row.to_string().as_bytes()));
    assert!(!reply.is_ok_and(|(status, _)| status == 200), "{script}");
    assert_eq!(server.process.wait().unwrap().code(), Some(2), "{script}");
    project.read("stderr").unwrap()
}

fn assert_whole(project: &Project) {
    assert_eq!(verified(project)["events"], 2);
    assert_eq!(Server::start(project, &["--replay"]).client.ask(event(9, "11:00", 1))["k_total"], 343);
}

fn assert_refused(project: &Project) {
    let build = ["build", "spec.toml", "-o", "-", "--set", "sources.e.path=['e.csv', 'journal']"];
    for command in [&SERVE[..], &["verify", "journal"], &build] {
        project.run(command).refused(&["may lack events that were acknowledged", "remove journal/_000001.damaged"]);
    }
}

#[test]
fn a_segment_that_lost_its_name_is_put_back() {
    for (script, words) in [
        ("cp $s copy; mv copy $s", "was replaced"),
        ("mv earlier/0* $s", "was replaced"),
        ("mv $s rotated; touch $s", "was replaced"),
        ("rm $s", "was removed"),
        ("rm -r journal", "was removed"),
        ("mv journal moved", "was removed or moved"),
        ("mv journal moved; mv earlier journal", "was replaced"),
    ] {
        let project = project();
        let said = stopped_by(&project, running(&project), script, event(5, "10:02", 1));
        assert!(said.contains(&format!("{SEGMENT} {words}")) && said.contains("note: nothing"), "{script}: {said}");
        assert_whole(&project);
    }
}

#[test]
fn a_segment_with_other_lines_is_left_as_it_is_beside_a_copy_of_the_true_one() {
    for (script, words) in [
        ("grep -v '\"amount\":111' $s > edited; mv edited $s", "was replaced"),
        ("tail -n 1 $s > line; cat line >> $s", "from another writer"),
    ] {
        let project = project();
        let said = stopped_by(&project, running(&project), &format!("{script}; cp $s left"), event(5, "10:02", 1));
        assert!(said.contains(words) && said.contains("journal/_000001.saved-"), "{script}: {said}");
        assert_eq!(project.read(SEGMENT), project.read("left"));
        assert_refused(&project);
        project.shell(&format!("mv journal/_000001.saved-* {SEGMENT}; rm journal/_000001.damaged")).succeeded();
        assert_whole(&project);
    }
}

#[test]
fn a_segment_that_was_cut_or_overwritten_is_refused_until_its_loss_is_accepted() {
    // Some file systems keep times to the second.
    let same_length = "sleep 1; touch -r $s then; sed s/222/999/ $s > edited; cat edited 1<> $s; touch -r then $s";
    for (script, words, events) in [("cp earlier/0* $s", "was cut from", 1), (same_length, "was overwritten", 2)] {
        let project = project();
        let said = stopped_by(&project, running(&project), script, event(5, "10:02", 1));
        assert!(said.contains(words) && said.contains("is lost, unless"), "{script}: {said}");
        assert_refused(&project);
        project.shell("rm journal/_000001.damaged").succeeded();
        assert_eq!(verified(&project)["events"], events);
    }
}

#[test]
fn not_even_a_repeat_is_acknowledged_once_the_journal_is_not_the_servers_own() {
    for (script, words) in [
        ("mv earlier/0* $s", "was replaced"),
        ("rm journal/.lock", "lost its folder's `.lock`"),
        ("head -n 1 $s > journal/000002.backfold.jsonl", "was followed by another segment"),
    ] {
        let project = project();
        let said = stopped_by(&project, running(&project), script, event(4, "10:01", 222));
        assert!(said.contains(words), "{script}: {said}");
    }
}

#[test]
fn an_idle_server_notices_too() {
    let project = project();
    let mut server = running(&project);
    project.shell("mv earlier/0* journal").succeeded();
    server.terminate();
    assert_eq!(server.process.wait().unwrap().code(), Some(2));
    assert_whole(&project);
}

#[test]
fn a_backup_disturbs_nothing() {
    let project = project();
    let server = running(&project);
    project.shell(&format!("s={SEGMENT}; ln $s link; touch $s; chmod 600 $s; cp -r journal backup")).succeeded();
    assert_eq!(server.client.post(&[event(5, "10:02", 1)])["accepted"], json!(1));
    server.stop();
    assert_eq!(verified(&project)["events"], 3);
}
