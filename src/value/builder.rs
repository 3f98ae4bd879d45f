//! Makes a column a value at a time.

use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_buffer::NullBufferBuilder;

use super::{Column, Data, Fault, Lists, Type, Value};

pub struct Builder {
    ty: Type,
    valid: NullBufferBuilder,
    words: Vec<i64>,
    texts: StringViewBuilder,
    /// For lists, whose lengths are the words.
    items: Option<Box<Builder>>,
    faults: Vec<(u32, Arc<Fault>)>,
    text_bytes: usize,
}

impl Builder {
    pub fn new(ty: Type) -> Builder {
        Builder::with_capacity(ty, 0)
    }

    pub fn with_capacity(ty: Type, rows: usize) -> Builder {
        let (words, texts) = if ty == Type::Text { (0, rows) } else { (rows, 0) };
        Builder {
            items: matches!(ty, Type::List(_)).then(|| Builder::new(ty.item().clone()).into()),
            ty,
            valid: NullBufferBuilder::new(rows),
            words: Vec::with_capacity(words),
            texts: StringViewBuilder::with_capacity(texts),
            faults: Vec::new(),
            text_bytes: 0,
        }
    }

    /// What its strings and its lists' items take so far.
    #[inline]
    pub fn variable_bytes(&self) -> usize {
        self.text_bytes + self.items.as_ref().map_or(0, |items| 16 * items.valid.len() + items.variable_bytes())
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
        self.text_bytes += text.len();
    }

    pub fn push_null(&mut self) {
        self.valid.append_null();
        match self.ty {
            Type::Text => self.texts.append_value(""),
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
            Value::List(list) if let Some(items) = &mut self.items => {
                list.iter().for_each(|item| items.push(item.clone()));
                self.push_word(list.len() as i64);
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
        let column = match (&self.ty, self.items) {
            (Type::Text, _) => Column::from_codes((0..rows).collect(), self.texts.finish(), nulls),
            (_, Some(items)) => {
                let lists = Lists::from_lengths(self.words.iter().map(|length| *length as usize), items.finish());
                Column::new(self.ty, Data::Lists(lists), nulls)
            }
            _ => Column::from_words(self.ty, self.words, nulls),
        };
        Column { faults: self.faults.into(), ..column }
    }
}
