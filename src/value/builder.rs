//! Makes a column a value at a time.

use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_buffer::NullBufferBuilder;

use super::{Column, Data, Fault, Type, Value};

pub struct Builder {
    ty: Type,
    valid: NullBufferBuilder,
    words: Vec<i64>,
    texts: StringViewBuilder,
    lists: Vec<Value>,
    faults: Vec<(u32, Arc<Fault>)>,
}

impl Builder {
    pub fn new(ty: Type) -> Builder {
        Builder::with_capacity(ty, 0)
    }

    pub fn with_capacity(ty: Type, rows: usize) -> Builder {
        let (words, texts) = if ty == Type::Text { (0, rows) } else { (rows, 0) };
        Builder {
            ty,
            valid: NullBufferBuilder::new(rows),
            words: Vec::with_capacity(words),
            texts: StringViewBuilder::with_capacity(texts),
            lists: Vec::new(),
            faults: Vec::new(),
        }
    }

    #[inline]
    pub fn push_word(&mut self, word: i64) {
        self.valid.append_non_null();
        self.words.push(word);
    }

    #[inline]
    pub fn push_text(&mut self, text: &str) {
        self.valid.append_non_null();
        self.texts.append_value(text);
    }

    pub fn push_null(&mut self) {
        self.valid.append_null();
        match self.ty {
            Type::Text => self.texts.append_value(""),
            Type::List(_) => self.lists.push(Value::Null),
            _ => self.words.push(0),
        }
    }

    /// The value must be of the column's type, null or a fault.
    #[inline]
    pub fn push(&mut self, value: Value) {
        if let Some(word) = value.word() {
            return self.push_word(word);
        }
        match value {
            Value::Text(text) => self.push_text(&text),
            Value::List(_) => {
                self.valid.append_non_null();
                self.lists.push(value);
            }
            Value::Fault(fault) => {
                self.faults.push((self.valid.len() as u32, fault));
                self.push_null();
            }
            _ => self.push_null(),
        }
    }

    pub fn finish(mut self) -> Column {
        let rows = self.valid.len() as u32;
        let nulls = self.valid.finish();
        let column = match self.ty {
            Type::Text => Column::from_codes((0..rows).collect(), self.texts.finish(), nulls),
            Type::List(_) => Column::new(self.ty, Data::Lists(self.lists.into()), nulls),
            _ => Column::from_words(self.ty, self.words, nulls),
        };
        Column { faults: self.faults.into(), ..column }
    }
}
