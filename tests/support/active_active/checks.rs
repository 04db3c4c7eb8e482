//! What must hold once the clients and the faults have stopped. Sessions are in the order of their servers' ids.

use std::collections::BTreeSet;

use super::{ACCOUNTS, DATABASE, OPENING_BALANCE, Plan, Rows, Session};

/// Each lap round the circle settles all but the answers that it causes, and those must die down.
const MAX_LAPS: usize = 30;
const MAX_PAUSES: usize = 600;
const CAUSES: [&str; 6] = [
    "ROW_DOES_NOT_EXIST",
    "ROW_ALREADY_EXISTS",
    "DATA_IN_CONFLICT",
    "TRANS_IN_CONFLICT",
    "LATER_WRITE_WINS",
    "UNIQUE_VALUE_TAKEN",
];

async fn ask_all<S: Session>(sessions: &mut [S], sql: &str) -> Result<Vec<Rows>, S::Error> {
    let mut answers = Vec::new();
    for session in sessions {
        answers.push(session.query(sql).await?);
    }
    Ok(answers)
}

/// Waits until every server has applied all that its source has logged, and has logged nothing in turn.
pub async fn come_to_rest<S: Session>(sessions: &mut [S]) -> Result<Vec<Rows>, S::Error> {
    let mut before = Vec::new();
    for _ in 0..MAX_LAPS {
        let mut ends = Vec::new();
        for at in 0..sessions.len() {
            let end = sessions[at].query("SHOW BINARY LOG STATUS").await?;
            let replica = &mut sessions[(at + 1) % sessions.len()];
            let waited = replica.query(&format!("SELECT SOURCE_POS_WAIT('{}', {}, 120)", end[0][0], end[0][1])).await?;
            if waited[0][0].parse::<u64>().is_err() {
                panic!("an applier stops short of {end:?}: {:?}", replica.query("SHOW REPLICA STATUS").await?);
            }
            ends.push(end);
        }
        if std::mem::replace(&mut before, ends) == before {
            return Ok(before);
        }
    }
    panic!("an idle circle keeps writing");
}

/// Returns the kinds of conflict that the run has met.
pub async fn verify<S: Session>(plan: &Plan, sessions: &mut [S]) -> Result<BTreeSet<&'static str>, S::Error> {
    ask_all(sessions, &format!("USE {DATABASE}")).await?;
    let ends = come_to_rest(sessions).await?;
    let losses = "SELECT cause, table_name, stamp, winning_stamp, after_row FROM epochline.conflicts";
    let losses = ask_all(sessions, losses).await?.concat();
    let doubtful = losses.iter().find(|loss| loss[0] == "MAY_BE_DELETED");
    assert_eq!(doubtful, None, "a tombstone went while an older write could still arrive");

    let history = equal_rows(sessions, "history").await?;
    for (table, _) in &plan.tables {
        let rows = equal_rows(sessions, table.name).await?;
        let writes: Vec<_> = history.iter().filter(|write| write[1] == table.name).collect();
        let is_replaced = |token: &String| writes.iter().any(|write| write[3] == *token);
        if table.is_guarded {
            continue;
        }
        let revived = rows.iter().find(|row| is_replaced(&row[1]));
        assert_eq!(revived, None, "in {}, a version has beaten a write that was made after seeing it", table.name);
        let is_accounted_for = |token: &&String| {
            rows.iter().any(|row| row[1] == **token)
                || is_replaced(token)
                || losses.iter().any(|loss| loss[4].contains(*token))
        };
        let mut tokens = writes.iter().map(|write| &write[2]).filter(|token| *token != "0" && !table.is_truncated);
        assert_eq!(tokens.find(|token| !is_accounted_for(token)), None, "{} has lost a write unrecorded", table.name);
    }
    if plan.has_transfers {
        let balances = equal_rows(sessions, "accounts").await?.into_iter().map(|row| row[1].parse::<i64>().unwrap());
        assert_eq!(balances.sum::<i64>(), i64::from(ACCOUNTS * OPENING_BALANCE), "transfers have changed the total");
    }
    sessions[0].pause().await;
    assert_eq!(ask_all(sessions, "SHOW BINARY LOG STATUS").await?, ends, "an idle circle writes");
    expect_tombstones_to_go(sessions).await?;

    let mut met: BTreeSet<_> = CAUSES.into_iter().filter(|cause| losses.iter().any(|loss| loss[0] == *cause)).collect();
    let time = |stamp: &str| stamp.split_once('@').map(|(time, _)| time.to_owned());
    let is_tie = |loss: &Vec<String>| loss[2] != loss[3] && time(&loss[2]).is_some_and(|at| Some(at) == time(&loss[3]));
    met.extend(losses.iter().any(is_tie).then_some("tie between stamps"));
    let is_taken_back = |loss: &Vec<String>| loss[0] == "TRANS_IN_CONFLICT" && loss[1] == "history";
    met.extend(losses.iter().any(is_taken_back).then_some("default-rule row in a rejected transaction"));
    Ok(met)
}

/// Byte for byte, so keys must be spelled alike too.
async fn equal_rows<S: Session>(sessions: &mut [S], table: &str) -> Result<Rows, S::Error> {
    let mut copies = ask_all(sessions, &format!("SELECT * FROM {table}")).await?;
    copies.iter_mut().for_each(|rows| rows.sort());
    if let Some((at, copy)) = copies.iter().enumerate().find(|(_, copy)| **copy != copies[0]) {
        let only =
            |rows: &Rows, other: &Rows| rows.iter().filter(|row| !other.contains(row)).cloned().collect::<Rows>();
        let (first, other) = (only(&copies[0], copy), only(copy, &copies[0]));
        panic!("the copies of {table} differ: server 1 has {first:?}, and server {} has {other:?}", at + 1);
    }
    Ok(copies.swap_remove(0))
}

async fn expect_tombstones_to_go<S: Session>(sessions: &mut [S]) -> Result<(), S::Error> {
    for (at, session) in sessions.iter_mut().enumerate() {
        session.query(&format!("DELETE FROM history WHERE id = -1 - {at}")).await?;
        session.query(&format!("INSERT INTO history VALUES (-1 - {at}, 'none', 0, 0)")).await?;
    }
    come_to_rest(sessions).await?;
    let mut counts = Vec::new();
    for _ in 0..MAX_PAUSES {
        counts = ask_all(sessions, "SHOW STATUS LIKE 'Epochline_tombstones'").await?.concat();
        if counts.iter().all(|count| count[1] == "0") {
            return Ok(());
        }
        sessions[0].pause().await;
    }
    panic!("tombstones stay though every server has written again: {counts:?}");
}
