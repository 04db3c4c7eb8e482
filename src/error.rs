//! The error that reaches a client: a MySQL error number and a message that names the cause.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A MySQL error number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub u16);

macro_rules! codes {
    ($($name:ident = $number:literal $state:literal,)*) => {
        impl Code {
            $(pub const $name: Code = Code($number);)*

            /// The five-character SQLSTATE that MySQL sends with this number.
            pub fn sql_state(self) -> &'static str {
                match self.0 {
                    $($number => $state,)*
                    _ => "HY000",
                }
            }
        }
    };
}

codes! {
    DATABASE_EXISTS = 1007 "HY000",
    DROP_MISSING_DATABASE = 1008 "HY000",
    DISK_FULL = 1021 "HY000",
    STORAGE = 1030 "HY000",
    READ_ONLY_TABLE = 1036 "HY000",
    SORT_MEMORY = 1038 "HY001",
    TOO_MANY_CONNECTIONS = 1040 "08004",
    BAD_HANDSHAKE = 1043 "08S01",
    DATABASE_ACCESS_DENIED = 1044 "42000",
    ACCESS_DENIED = 1045 "28000",
    NO_DATABASE_SELECTED = 1046 "3D000",
    UNKNOWN_COMMAND = 1047 "08S01",
    NULL_IN_NOT_NULL = 1048 "23000",
    UNKNOWN_DATABASE = 1049 "42000",
    TABLE_EXISTS = 1050 "42S01",
    DROP_MISSING_TABLE = 1051 "42S02",
    AMBIGUOUS_COLUMN = 1052 "23000",
    SHUTTING_DOWN = 1053 "08S01",
    UNKNOWN_COLUMN = 1054 "42S22",
    NAME_TOO_LONG = 1059 "42000",
    DUPLICATE_COLUMN = 1060 "42S21",
    DUPLICATE_INDEX = 1061 "42000",
    DUPLICATE_ENTRY = 1062 "23000",
    WRONG_COLUMN_SPECIFIER = 1063 "42000",
    SYNTAX = 1064 "42000",
    EMPTY_QUERY = 1065 "42000",
    REPEATED_TABLE = 1066 "42000",
    INVALID_DEFAULT = 1067 "42000",
    MULTIPLE_PRIMARY_KEYS = 1068 "42000",
    TOO_MANY_INDEXES = 1069 "42000",
    TOO_MANY_KEY_PARTS = 1070 "42000",
    KEY_TOO_LONG = 1071 "42000",
    UNKNOWN_KEY_COLUMN = 1072 "42000",
    COLUMN_TOO_LONG = 1074 "42000",
    WRONG_AUTO_KEY = 1075 "42000",
    DROP_MISSING_INDEX = 1091 "42000",
    NO_TABLES_USED = 1096 "HY000",
    BLOB_WITH_DEFAULT = 1101 "42000",
    WRONG_DATABASE_NAME = 1102 "42000",
    WRONG_TABLE_NAME = 1103 "42000",
    UNKNOWN = 1105 "HY000",
    COLUMN_TWICE = 1110 "42000",
    MISPLACED_AGGREGATE = 1111 "HY000",
    TABLE_FULL = 1114 "HY000",
    UNKNOWN_CHARSET = 1115 "42000",
    TOO_MANY_COLUMNS = 1117 "HY000",
    ROW_TOO_LARGE = 1118 "42000",
    VALUE_COUNT = 1136 "21S01",
    MIXED_AGGREGATE = 1140 "42000",
    UNKNOWN_TABLE = 1146 "42S02",
    PACKET_TOO_LARGE = 1153 "08S01",
    PACKETS_OUT_OF_ORDER = 1156 "08S01",
    WRITE_TIMEOUT = 1161 "08S01",
    WRONG_COLUMN_NAME = 1166 "42000",
    UNINDEXABLE_COLUMN = 1167 "42000",
    BLOB_IN_KEY = 1170 "42000",
    NULLABLE_PRIMARY_KEY = 1171 "42000",
    TOO_MANY_ROWS = 1172 "42000",
    UNKNOWN_VARIABLE = 1193 "HY000",
    TRANSACTION_TOO_LARGE = 1197 "HY000",
    NOT_A_REPLICA = 1200 "HY000",
    LOCK_WAIT_TIMEOUT = 1205 "HY000",
    WRONG_ARGUMENTS = 1210 "HY000",
    DEADLOCK = 1213 "40001",
    COLUMN_COUNTS_DIFFER = 1222 "21000",
    SESSION_VARIABLE = 1228 "HY000",
    GLOBAL_VARIABLE = 1229 "HY000",
    WRONG_VARIABLE_VALUE = 1231 "42000",
    WRONG_VARIABLE_TYPE = 1232 "42000",
    UNSUPPORTED = 1235 "42000",
    BINLOG_READ = 1236 "HY000",
    WRONG_VARIABLE_SCOPE = 1238 "HY000",
    UNKNOWN_STATEMENT = 1243 "HY000",
    COLLATION_CHARSET_MISMATCH = 1253 "42000",
    OUT_OF_RANGE = 1264 "22003",
    DATA_TRUNCATED = 1265 "01000",
    MIXED_COLLATIONS = 1267 "HY000",
    UNKNOWN_COLLATION = 1273 "HY000",
    WRONG_INDEX_NAME = 1280 "42000",
    UNKNOWN_ENGINE = 1286 "42000",
    OPTION_PREVENTS_STATEMENT = 1290 "HY000",
    TRUNCATED_VALUE = 1292 "22007",
    EPOCH_ORDER = 1296 "HY000",
    INVALID_STRING = 1300 "HY000",
    RESULT_TOO_LARGE = 1301 "HY000",
    CONFLICTING_DECLARATIONS = 1302 "HY000",
    INTERRUPTED = 1317 "70100",
    NO_DEFAULT = 1364 "HY000",
    DIVISION_BY_ZERO = 1365 "22012",
    INCORRECT_VALUE = 1366 "HY000",
    ILLEGAL_DOUBLE = 1367 "22007",
    UNKNOWN_BINLOG = 1373 "HY000",
    NO_BINLOG = 1381 "HY000",
    TOO_MANY_PLACEHOLDERS = 1390 "HY000",
    DATA_TOO_LONG = 1406 "22001",
    TABLE_CHANGED = 1412 "HY000",
    TOO_DEEP = 1436 "HY000",
    DISPLAY_WIDTH = 1439 "42000",
    TOO_MANY_STATEMENTS = 1461 "42000",
    AUTO_INCREMENT_EXHAUSTED = 1467 "HY000",
    UNKNOWN_PARTITION_COLUMN = 1488 "HY000",
    TOO_MANY_PARTITIONS = 1499 "HY000",
    PARTITION_OUTSIDE_KEY = 1503 "HY000",
    NO_PARTITIONS = 1504 "HY000",
    TRANSACTION_IN_PROGRESS = 1568 "25001",
    PARAMETER_COUNT = 1582 "42000",
    HEARTBEAT_OUT_OF_RANGE = 1624 "HY000",
    DUPLICATE_PARTITION_COLUMN = 1652 "HY000",
    ARITHMETIC_OUT_OF_RANGE = 1690 "22003",
    LOG_BIN_IN_TRANSACTION = 1694 "HY000",
    READ_ONLY_TRANSACTION = 1792 "25006",
    MALFORMED_PACKET = 1835 "HY000",
    CANNOT_CONNECT = 2003 "HY000",
    CONNECTION_LOST = 2013 "HY000",
    ORDER_NOT_IN_DISTINCT = 3065 "HY000",
    REPLICA_MUST_STOP = 3081 "HY000",
    PARSER_CAPACITY = 3170 "HY000",
    SYSTEM_SCHEMA = 3552 "HY000",
    NO_COLUMNS = 4028 "HY000",
    REPLICA_FATAL = 13117 "HY000",
    REPLICA_INCIDENT = 13119 "HY000",
    MALFORMED_EVENT = 13121 "HY000",
    REPLICA_CONVERSION = 13146 "HY000",
}

/// Boxed, so that a `Result` on the hot path stays one word wide.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<(Code, String)>);

impl Error {
    #[cold]
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self(Box::new((code, message.into())))
    }

    /// Error 1235, naming the feature that is missing.
    #[cold]
    pub fn unsupported(feature: impl fmt::Display) -> Self {
        Self::new(Code::UNSUPPORTED, format!("This version of Epochline doesn't yet support '{feature}'"))
    }

    pub fn code(&self) -> Code {
        self.0.0
    }

    pub fn message(&self) -> &str {
        &self.0.1
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (error {})", self.message(), self.code().0)
    }
}

impl std::error::Error for Error {}
