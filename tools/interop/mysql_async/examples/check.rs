//! Real work through mysql_async. Takes an empty database in DATABASE_URL, and the name of an account
//! with the password "pw".

use mysql_async::prelude::*;
use mysql_async::{ChangeUserOpts, Error, Opts, OptsBuilder, Pool, TxOpts};

type Item = (u32, String, Option<Vec<u8>>, i64);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let user = std::env::args().nth(1).ok_or("no account was named")?;
    let pool = Pool::new(OptsBuilder::from_opts(Opts::from_url(&std::env::var("DATABASE_URL")?)?).prefer_socket(false));
    let mut connection = pool.get_conn().await?;
    connection
        .query_drop("CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(20), data VARBINARY(9), stock BIGINT)")
        .await?;

    let item = |id: u32| (id, format!("it's 🙂 {id}"), (id % 2 == 1).then(|| vec![0, 255]), -i64::from(id) << 40);
    let items: Vec<Item> = (1..100).map(item).collect();
    connection.exec_batch("INSERT INTO item VALUES (?, ?, ?, ?)", items.clone()).await?;
    assert_eq!(connection.exec::<Item, _, _>("SELECT * FROM item WHERE id > ? ORDER BY id", (0,)).await?, items);
    assert_eq!(connection.query::<Item, _>("SELECT * FROM item ORDER BY id").await?, items);
    let duplicate = connection.query_drop("INSERT INTO item (id) VALUES (1)").await;
    assert!(matches!(duplicate, Err(Error::Server(error)) if error.code == 1062));

    let mut transaction = pool.start_transaction(TxOpts::default()).await?;
    transaction.exec_drop("DELETE FROM item WHERE id > :id", params! { "id" => 9 }).await?;
    assert_eq!(transaction.affected_rows(), 90);
    transaction.commit().await?;

    connection.query_drop("BEGIN; DELETE FROM item; SET @a = 1").await?;
    assert!(connection.reset().await?);
    assert_eq!(connection.exec_first("SELECT COUNT(*), @a IS NULL FROM item", ()).await?, Some((9, true)));
    connection.change_user(ChangeUserOpts::new().with_user(Some(user.clone())).with_pass(Some("pw".into()))).await?;
    assert_eq!(connection.query_first("SELECT CURRENT_USER()").await?, Some(format!("{user}@%")));
    drop(connection);
    pool.disconnect().await?;
    println!("done");
    Ok(())
}
