//! SHOW statements, and those that report on tables in the same way.

use super::report::{Report, text};
use super::views::{Visible, is_information_schema};
use super::{Admin, Reader, describe};
use crate::error::Result;
use crate::syntax::{Filter, Listing, Show, TableReference, choose_database};

const NAME_AND_VALUE: [&str; 2] = ["Variable_name", "Value"];

/// A listing's view, and its columns as [`Report::select`] takes them.
fn source(listing: Listing) -> (&'static str, &'static str) {
    match listing {
        Listing::Databases => ("SCHEMATA", "Database=SCHEMA_NAME"),
        Listing::Engines => ("ENGINES", "Engine, Support, Comment, Transactions, XA, Savepoints"),
        Listing::Plugins => (
            "PLUGINS",
            "Name=PLUGIN_NAME, Status=PLUGIN_STATUS, Type=PLUGIN_TYPE, Library=PLUGIN_LIBRARY, License=PLUGIN_LICENSE",
        ),
        Listing::CharacterSets => (
            "CHARACTER_SETS",
            "Charset=CHARACTER_SET_NAME, Description, Default collation=DEFAULT_COLLATE_NAME, Maxlen",
        ),
        Listing::Collations => (
            "COLLATIONS",
            "Collation=COLLATION_NAME, Charset=CHARACTER_SET_NAME, Id, Default=IS_DEFAULT, Compiled=IS_COMPILED, \
             Sortlen, Pad_attribute",
        ),
        Listing::Routines => (
            "ROUTINES",
            "Db=ROUTINE_SCHEMA, *Name=ROUTINE_NAME, Type=ROUTINE_TYPE, Language=EXTERNAL_LANGUAGE, Definer, \
             Modified=LAST_ALTERED, Created, Security_type, Comment=ROUTINE_COMMENT, character_set_client, \
             collation_connection, Database Collation=DATABASE_COLLATION",
        ),
        Listing::Tables => ("TABLES", "TABLE_NAME"),
        Listing::FullTables => ("TABLES", "TABLE_NAME, Table_type"),
        Listing::TableStatus => (
            "TABLES",
            "Name=TABLE_NAME, Engine, Version, Row_format, Rows=TABLE_ROWS, Avg_row_length, Data_length, \
             Max_data_length, Index_length, Data_free, Auto_increment, Create_time, Update_time, Check_time, \
             Collation=TABLE_COLLATION, Checksum, Create_options, Comment=TABLE_COMMENT",
        ),
        Listing::Triggers => (
            "TRIGGERS",
            "Trigger=TRIGGER_NAME, Event=EVENT_MANIPULATION, *Table=EVENT_OBJECT_TABLE, Statement=ACTION_STATEMENT, \
             Timing=ACTION_TIMING, Created, sql_mode, Definer, character_set_client, collation_connection, \
             Database Collation=DATABASE_COLLATION",
        ),
        Listing::Events => (
            "EVENTS",
            "Db=EVENT_SCHEMA, *Name=EVENT_NAME, Definer, Time zone=TIME_ZONE, Type=EVENT_TYPE, Execute at=EXECUTE_AT, \
             Interval value=INTERVAL_VALUE, Interval field=INTERVAL_FIELD, Starts, Ends, Status, Originator, \
             character_set_client, collation_connection, Database Collation=DATABASE_COLLATION",
        ),
        Listing::Columns => (
            "COLUMNS",
            "Field=COLUMN_NAME, Type=COLUMN_TYPE, Null=IS_NULLABLE, Key=COLUMN_KEY, Default=COLUMN_DEFAULT, Extra",
        ),
        Listing::FullColumns => (
            "COLUMNS",
            "Field=COLUMN_NAME, Type=COLUMN_TYPE, Collation=COLLATION_NAME, Null=IS_NULLABLE, Key=COLUMN_KEY, \
             Default=COLUMN_DEFAULT, Extra, Privileges, Comment=COLUMN_COMMENT",
        ),
        Listing::Indexes => (
            "STATISTICS",
            "Table=TABLE_NAME, Non_unique, Key_name=INDEX_NAME, Seq_in_index, Column_name, Collation, Cardinality, \
             Sub_part, Packed, Null=NULLABLE, Index_type, Comment, Index_comment, Visible=IS_VISIBLE, Expression",
        ),
    }
}

fn list(listing: Listing, visible: &Visible) -> Result<Report> {
    let (view, columns) = source(listing);
    Ok(visible.report(view)?.select(columns))
}

/// A list of names says in its heading which pattern it was made with.
fn heading(name: &str, filter: &Filter) -> String {
    if let Filter::Like(pattern) = filter { format!("{name} ({pattern})") } else { name.into() }
}

impl Admin {
    /// The report of a SHOW statement, before `filter` is applied.
    pub(super) async fn show(&self, show: &Show, filter: &Filter, reader: Reader<'_>) -> Result<Report> {
        let catalog = self.engine.catalog();
        let mut visible = Visible::new(&catalog, reader.access, reader.variables);
        match *show {
            Show::ReplicaStatus { old_names } => Ok(self.replica_status(old_names)),
            Show::Replicas { old_names } => Ok(self.replicas(old_names)),
            Show::BinaryLogStatus => self.binary_log_status().await,
            Show::ClusterNodes => Ok(self.show_cluster_nodes()),
            Show::BinaryLogs => self.binary_logs(),
            Show::ConflictRules { ref table } => {
                self.conflict_rules(table.as_ref().map(|table| table.qualify(reader.database)).transpose()?)
            }
            Show::List(Listing::Databases) => {
                Ok(list(Listing::Databases, &visible)?.with_first_heading(heading("Database", filter)))
            }
            Show::List(listing) => list(listing, &visible),
            Show::ListIn(listing, ref database) => {
                let database = choose_database(database.as_deref(), reader.database)?;
                visible.add_database(database)?;
                let report = list(listing, &visible)?;
                if !matches!(listing, Listing::Tables | Listing::FullTables) {
                    return Ok(report);
                }
                let shown = if is_information_schema(database) { database.to_lowercase() } else { database.into() };
                Ok(report.with_first_heading(heading(&format!("Tables_in_{shown}"), filter)))
            }
            Show::ListOf(listing, ref table) => {
                visible.add_table(&table.qualify(reader.database)?)?;
                list(listing, &visible)
            }
            Show::CreateDatabase { ref name, if_not_exists } => {
                let sql = describe::create_database(&visible.database(name)?, if_not_exists);
                Ok(Report::new(["Database", "Create Database"], [vec![text(name), text(sql)]]))
            }
            Show::CreateTable { ref table } => {
                let found = visible.add_table(&table.qualify(reader.database)?)?;
                let next_auto_increment = found.stored.map_or(0, |table| table.peek_auto_increment());
                let sql = describe::create_table(found.def, next_auto_increment, visible.zone);
                Ok(Report::new(["Table", "Create Table"], [vec![text(&table.table), text(sql)]]))
            }
            Show::Variables { global } => {
                let rows = self.list_variables(reader, global).into_iter();
                Ok(Report::new(NAME_AND_VALUE, rows.map(|(name, value)| vec![text(name), text(value)])))
            }
            Show::Status { global } => {
                let rows = self.list_status(reader, global).into_iter();
                Ok(Report::new(NAME_AND_VALUE, rows.map(|(name, value)| vec![text(name), text(value)])))
            }
        }
    }

    /// ANALYZE has nothing to do, since estimates are always current. The rest answer as for MySQL's MEMORY engine.
    pub(super) fn maintain(&self, verb: &str, tables: &[TableReference], current: Option<&str>) -> Result<Report> {
        let (catalog, mut rows) = (self.engine.catalog(), Vec::new());
        for table in tables {
            let name = table.qualify(current)?;
            let mut say = |kind, message: &str| rows.push([&name.to_string(), verb, kind, message].map(text).into());
            match catalog.table(&name) {
                Ok(_) if verb == "analyze" => say("status", "OK"),
                Ok(_) => say("note", &format!("The storage engine for the table doesn't support {verb}")),
                Err(error) => {
                    say("Error", error.message());
                    say("status", "Operation failed");
                }
            }
        }
        Ok(Report::new(["Table", "Op", "Msg_type", "Msg_text:text"], rows))
    }
}
