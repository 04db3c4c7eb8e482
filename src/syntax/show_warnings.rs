//! SHOW WARNINGS and SHOW ERRORS. They are told from other statements first, since those clear the warnings.

use std::ops::Range;

use super::lexer::Lexer;

pub struct ShowWarnings {
    pub errors_only: bool,
    /// Which of them to list. `None` asks for their count.
    pub window: Option<Range<usize>>,
}

impl ShowWarnings {
    #[inline]
    pub fn parse(sql: &[u8]) -> Option<Self> {
        let mut lexer = Lexer::new(sql);
        lexer.next().ok()?.filter(|verb| verb.is(sql, "SHOW"))?;
        let counts = lexer.accept("COUNT ( * )");
        let errors_only = lexer.accept("ERRORS");
        (errors_only || lexer.accept("WARNINGS")).then_some(())?;
        let number = |lexer: &mut Lexer| str::from_utf8(lexer.next().ok()??.text(sql)).ok()?.parse::<usize>().ok();
        let (mut offset, mut limit) = (0, usize::MAX);
        if !counts && lexer.accept("LIMIT") {
            limit = number(&mut lexer)?;
            if lexer.accept(",") {
                offset = std::mem::replace(&mut limit, number(&mut lexer)?);
            } else if lexer.accept("OFFSET") {
                offset = number(&mut lexer)?;
            }
        }
        lexer.expect_end().ok()?;
        Some(Self { errors_only, window: (!counts).then_some(offset..offset.saturating_add(limit)) })
    }
}
