//! Parser events to a tree that remembers lines, within the limits.

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::rc::Rc;

use serde_json::Value;
use serde_saphyr::granit_parser::{
    ErrorKind, Event, Options, Parser, ScalarStyle, ScanError, StrInput, Tag,
};

use super::scalar::Scalars;
use super::{Document, Error, MAX_DEPTH, MAX_EXPANDED_BYTES, MAX_NODES};

#[derive(Clone)]
pub(super) struct Node {
    /// For the value of a mapping, the line of its key.
    line: usize,
    /// Shared, so that anchors cost nothing until they are used.
    content: Rc<Content>,
}

enum Content {
    Scalar { written: String, value: Value },
    List(Vec<Node>),
    Mapping(BTreeMap<String, Node>),
}

impl Node {
    fn value(&self) -> Value {
        match &*self.content {
            Content::Scalar { value, .. } => value.clone(),
            Content::List(items) => items.iter().map(Self::value).collect(),
            Content::Mapping(entries) => entries
                .iter()
                .map(|(key, node)| (key.clone(), node.value()))
                .collect(),
        }
    }

    pub(super) fn line_of(&self, path: &str) -> usize {
        self.step(path.trim_start_matches('.'))
            .map_or(self.line, |(child, rest)| child.line_of(rest))
    }

    fn step<'p>(&self, path: &'p str) -> Option<(&Self, &'p str)> {
        match &*self.content {
            Content::Scalar { .. } => None,
            Content::List(items) => {
                let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
                Some((items.get(index.parse::<usize>().ok()?)?, rest))
            }
            // Keys may hold dots, as annotations do, so the longest one that fits wins.
            Content::Mapping(entries) => entries
                .iter()
                .filter_map(|(key, node)| {
                    let (head, rest) = path.split_at_checked(key.len())?;
                    let whole = rest.is_empty() || rest.starts_with(['.', '[']);
                    (whole && head.eq_ignore_ascii_case(key))
                        .then_some(((key.len(), head == key), (node, rest)))
                })
                .max_by_key(|(fit, _)| *fit)
                .map(|(_, step)| step),
        }
    }
}

/// What a node amounts to once its aliases are expanded.
#[derive(Clone, Copy, Default)]
struct Extent {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

impl Extent {
    fn contain(&mut self, child: Self) {
        self.nodes += child.nodes;
        self.bytes += child.bytes;
        self.depth = self.depth.max(child.depth + 1);
    }
}

struct Events<'a> {
    parser: Parser<'a, StrInput<'a>>,
    lines_before: usize,
}

impl<'a> Events<'a> {
    fn next(&mut self) -> Result<(Event<'a>, usize), Error> {
        match self.parser.next() {
            Some(Ok((event, span))) => Ok((event, self.lines_before + span.start.line())),
            Some(Err(error)) => Err(syntax(&error, self.lines_before + error.marker().line())),
            None => Ok((Event::StreamEnd, self.lines_before)),
        }
    }
}

fn syntax(error: &ScanError, line: usize) -> Error {
    let cause = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return too_deep(line),
        ErrorKind::UnexpectedCharacter { .. } => {
            "a value starts with a reserved character; put it in quotes".to_owned()
        }
        ErrorKind::UnknownAnchor => {
            "an alias has no anchor; put a value that starts with * in quotes".to_owned()
        }
        _ => error.info(),
    };
    Error::at(line, format!("not valid YAML or JSON: {cause}"))
}

fn too_deep(line: usize) -> Error {
    Error::at(
        line,
        format!("nested deeper than the limit of {MAX_DEPTH} levels"),
    )
}

pub(super) struct Builder {
    scalars: Scalars,
    anchors: HashMap<usize, (Rc<Content>, Extent)>,
    repeated_keys: Vec<usize>,
    nodes: usize,
    bytes: usize,
}

impl Builder {
    pub(super) fn new(scalars: Scalars) -> Self {
        Self {
            scalars,
            anchors: HashMap::new(),
            repeated_keys: Vec::new(),
            nodes: 0,
            bytes: 0,
        }
    }

    pub(super) fn documents(
        &mut self,
        text: &str,
        lines_before: usize,
    ) -> Result<Vec<Document>, Error> {
        let mut options = Options::default();
        options.set_emit_comments(false);
        let mut events = Events {
            parser: Parser::new_from_str_with_options(text, options),
            lines_before,
        };
        let mut documents = Vec::new();
        loop {
            match events.next()? {
                (Event::StreamEnd, _) => return Ok(documents),
                (event, line) if event.is_node() => {
                    let (root, _) = self.node(&mut events, event, line, 0)?;
                    let (value, repeated_keys) = (root.value(), mem::take(&mut self.repeated_keys));
                    if !value.is_null() {
                        documents.push(Document {
                            value,
                            repeated_keys,
                            root,
                        });
                    }
                }
                _ => {}
            }
        }
    }

    fn node(
        &mut self,
        events: &mut Events,
        event: Event,
        line: usize,
        depth: usize,
    ) -> Result<(Node, Extent), Error> {
        let anchor = event.anchor_id();
        let mut extent = Extent {
            nodes: 1,
            ..Extent::default()
        };
        let content = match event {
            Event::Alias(anchor) => {
                let known = self.anchors.get(&anchor).cloned();
                let (content, extent) =
                    known.ok_or_else(|| Error::at(line, "an alias is inside its own anchor"))?;
                self.spend(extent, line, depth)?;
                return Ok((Node { line, content }, extent));
            }
            Event::Scalar(written, style, _, tag) => {
                extent.bytes = written.len();
                self.spend(extent, line, depth)?;
                let value = self.scalar(&written, style, tag.as_deref(), line)?;
                Content::Scalar {
                    written: written.into_owned(),
                    value,
                }
            }
            start => {
                extent.depth = 1;
                self.spend(extent, line, depth)?;
                let mut children = Vec::new();
                while let (event, line) = events.next()?
                    && event.is_node()
                {
                    let (child, inner) = self.node(events, event, line, depth + 1)?;
                    extent.contain(inner);
                    children.push(child);
                }
                match start {
                    Event::MappingStart(..) => Content::Mapping(self.mapping(&children)?),
                    _ => Content::List(children),
                }
            }
        };
        let content = Rc::new(content);
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, (Rc::clone(&content), extent));
        }
        Ok((Node { line, content }, extent))
    }

    fn spend(&mut self, extent: Extent, line: usize, depth: usize) -> Result<(), Error> {
        self.nodes += extent.nodes;
        self.bytes += extent.bytes;
        let over = |limit: String| {
            Err(Error::at(
                line,
                format!("with aliases expanded, the file exceeds the limit of {limit}"),
            ))
        };
        if depth + extent.depth > MAX_DEPTH {
            Err(too_deep(line))
        } else if self.nodes > MAX_NODES {
            over(format!("{MAX_NODES} keys and values"))
        } else if self.bytes > MAX_EXPANDED_BYTES {
            over(format!("{} MiB of text", MAX_EXPANDED_BYTES >> 20))
        } else {
            Ok(())
        }
    }

    fn scalar(
        &self,
        written: &str,
        style: ScalarStyle,
        tag: Option<&Tag>,
        line: usize,
    ) -> Result<Value, Error> {
        match tag.map(Tag::core_suffix) {
            None if style == ScalarStyle::Plain => Ok(self.scalars.resolve(written)),
            None | Some(Some("str")) => Ok(written.into()),
            Some(Some(_)) => Ok(self.scalars.resolve(written)),
            // Most often a password, which would otherwise lose its first word without a sign.
            Some(None) => Err(Error::at(
                line,
                "an unsupported tag; put a value that starts with ! in quotes",
            )),
        }
    }

    /// Pairs keys with values. Keys of the mapping itself beat those that `<<` merges in.
    fn mapping(&mut self, children: &[Node]) -> Result<BTreeMap<String, Node>, Error> {
        let mut entries = BTreeMap::new();
        let mut merged = Vec::new();
        for [key, value] in children.as_chunks().0 {
            let Content::Scalar { written, .. } = &*key.content else {
                return Err(Error::at(
                    key.line,
                    "a key must be text; is a {{ placeholder }} left unfilled?",
                ));
            };
            if written == "<<" {
                match &*value.content {
                    Content::List(sources) => merged.extend(sources),
                    _ => merged.push(value),
                }
                continue;
            }
            let node = Node {
                line: key.line,
                content: Rc::clone(&value.content),
            };
            if entries.insert(written.clone(), node).is_some() {
                self.repeated_keys.push(key.line);
            }
        }
        for source in merged {
            let Content::Mapping(inherited) = &*source.content else {
                return Err(Error::at(
                    source.line,
                    "<< merges a mapping or a list of mappings only",
                ));
            };
            for (key, node) in inherited {
                entries.entry(key.clone()).or_insert_with(|| node.clone());
            }
        }
        Ok(entries)
    }
}
