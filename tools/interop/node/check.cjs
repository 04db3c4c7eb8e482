// Real work through mysql2. Takes an empty database in DATABASE_URL, and the name of an account with the password "pw".
const assert = require("node:assert/strict");
const mysql = require("mysql2/promise");

const uri = process.env.DATABASE_URL;

async function work(connection) {
  await connection.query("CREATE TABLE item (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(20) UNIQUE, data VARBINARY(9), stock INT)");
  const row = { id: 1, name: "it's 🙂", data: Buffer.from([0, 255, 39]), stock: -5 };
  const [inserted] = await connection.execute("INSERT INTO item (name, data, stock) VALUES (?, ?, ?)", [row.name, row.data, row.stock]);
  assert.equal(inserted.insertId, 1);
  assert.deepEqual((await connection.execute("SELECT * FROM item WHERE id = ?", [1]))[0], [row]);
  assert.deepEqual((await connection.query("SELECT * FROM item WHERE name = ?", [row.name]))[0], [row]);
  await assert.rejects(connection.query("INSERT INTO item (id) VALUES (1)"), { code: "ER_DUP_ENTRY" });

  await connection.beginTransaction();
  const [updated] = await connection.execute("UPDATE item SET stock = stock + ?", [2]);
  assert.equal(updated.changedRows, 1);
  await connection.rollback();
  const [results] = await connection.query("SELECT stock FROM item; DROP TABLE item");
  assert.deepEqual(results[0], [{ stock: -5 }]);
}

async function resetAndChangeUser(connection, user) {
  await connection.query("SET @a = 1");
  await connection.reset();
  assert.deepEqual((await connection.execute("SELECT @a IS NULL AS gone"))[0], [{ gone: 1 }]);
  await connection.changeUser({ user, password: "pw" });
  assert.deepEqual((await connection.query("SELECT CURRENT_USER() AS who"))[0], [{ who: `${user}@%` }]);
}

async function main() {
  // The server is on loopback, and made its own certificate.
  for (const ssl of [{ rejectUnauthorized: false }, undefined]) {
    const connection = await mysql.createConnection({ uri, ssl, multipleStatements: true });
    await work(connection);
    await resetAndChangeUser(connection, process.argv[2]);
    await connection.end();
  }
  const pool = mysql.createPool({ uri, connectionLimit: 4 });
  await pool.query("CREATE TABLE counter (id INT PRIMARY KEY, n INT)");
  await pool.query("INSERT INTO counter VALUES (1, 0)");
  await Promise.all(Array.from({ length: 50 }, () => pool.execute("UPDATE counter SET n = n + 1 WHERE id = ?", [1])));
  assert.deepEqual((await pool.query("SELECT n FROM counter"))[0], [{ n: 50 }]);
  await pool.end();
  console.log("done");
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
