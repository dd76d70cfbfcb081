//! Walks a parsed template.

use gotmpl::parse::{
    BranchNode, CommandNode, Expr, ListNode, Node, Number, PipeNode, Pos, SmolStr, TemplateNode,
};

use super::check::UNDEFINED_VARIABLE;
use super::functions::{Function, Memory};
use super::{Error, MAX_DEPTH, MAX_OUTPUT, MAX_STEPS, Problem, Template};
use crate::Value;

pub(super) fn render(template: &Template, data: &Value) -> Result<String, Error> {
    let mut run = Run {
        template,
        variables: vec![("$", data.clone())],
        output: String::new(),
        memory: Memory::default(),
        steps: 0,
        depth: 0,
    };
    run.list(&template.body, data)?;
    Ok(run.output)
}

#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
}

struct Run<'t> {
    template: &'t Template,
    variables: Vec<(&'t str, Value)>,
    output: String,
    memory: Memory,
    steps: usize,
    depth: usize,
}

impl<'t> Run<'t> {
    fn step(&mut self, position: Pos) -> Result<(), Error> {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return Err(Problem::Limit(MAX_STEPS, "steps").at(position));
        }
        Ok(())
    }

    fn write(&mut self, text: &str, position: Pos) -> Result<(), Error> {
        self.step(position)?;
        if self.output.len() + text.len() > MAX_OUTPUT {
            return Err(Problem::Limit(MAX_OUTPUT, "bytes of output").at(position));
        }
        self.output.push_str(text);
        Ok(())
    }

    fn list(&mut self, list: &'t ListNode, dot: &Value) -> Result<Flow, Error> {
        self.step(list.pos)?;
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Problem::Limit(MAX_DEPTH, "levels of calls and nesting").at(list.pos));
        }
        let scope = self.variables.len();
        let mut flow = Flow::Next;
        for node in &list.nodes {
            flow = self.node(node, dot)?;
            if flow != Flow::Next {
                break;
            }
        }
        self.variables.truncate(scope);
        self.depth -= 1;
        Ok(flow)
    }

    fn node(&mut self, node: &'t Node, dot: &Value) -> Result<Flow, Error> {
        match node {
            Node::List(list) => return self.list(list, dot),
            Node::If(branch) => return self.choose(branch, dot, false),
            Node::With(branch) => return self.choose(branch, dot, true),
            Node::Range(branch) => return self.range(branch, dot),
            Node::Break(_) => return Ok(Flow::Break),
            Node::Continue(_) => return Ok(Flow::Continue),
            Node::Text(text) => self.write(&text.text, text.pos)?,
            Node::Action(action) => self.action(&action.pipe, dot)?,
            Node::Template(call) => self.include(call, dot)?,
            Node::Define(_) => {}
        }
        Ok(Flow::Next)
    }

    fn action(&mut self, pipe: &'t PipeNode, dot: &Value) -> Result<(), Error> {
        match self.pipeline(pipe, dot)? {
            value if !pipe.decl.is_empty() => self.bind(pipe, [value]),
            Value::Missing => self.write("<no value>", pipe.pos),
            Value::Function(_) => {
                Err(Problem::Misuse("this is a function: put `call` before it").at(pipe.pos))
            }
            value => self.write(&value.to_string(), pipe.pos),
        }
    }

    fn choose(
        &mut self,
        branch: &'t BranchNode,
        dot: &Value,
        moves_dot: bool,
    ) -> Result<Flow, Error> {
        let scope = self.variables.len();
        let value = self.pipeline(&branch.pipe, dot)?;
        self.bind(&branch.pipe, [value.clone()])?;
        let flow = match (value.is_true(), &branch.else_body) {
            (true, _) => self.list(&branch.body, if moves_dot { &value } else { dot })?,
            (false, Some(otherwise)) => self.list(otherwise, dot)?,
            (false, None) => Flow::Next,
        };
        self.variables.truncate(scope);
        Ok(flow)
    }

    fn range(&mut self, branch: &'t BranchNode, dot: &Value) -> Result<Flow, Error> {
        let (scope, pipe) = (self.variables.len(), &branch.pipe);
        let subject = self.pipeline(pipe, dot)?;
        let entries: Box<dyn Iterator<Item = (Value, Value)>> = match subject.target() {
            Value::List(items) => Box::new((0..).map(Value::Int).zip(items.iter().cloned())),
            Value::Map(map) => Box::new(
                map.iter()
                    .map(|(key, value)| (Value::String(key.clone()), value.clone())),
            ),
            Value::Int(count) if pipe.decl.len() < 2 => {
                Box::new((0..*count).map(|n| (Value::Missing, Value::Int(n))))
            }
            Value::Missing => Box::new(std::iter::empty()),
            _ => return Err(Problem::Misuse("range needs a list, a map or a count").at(branch.pos)),
        };
        let mut entries = entries.peekable();
        let mut flow = Flow::Next;
        if let (None, Some(otherwise)) = (entries.peek(), &branch.else_body) {
            self.bind(pipe, [subject.clone(), subject.clone()])?;
            flow = self.list(otherwise, dot)?;
        }
        for (key, item) in entries {
            self.variables.truncate(scope);
            self.bind(pipe, [key, item.clone()])?;
            if self.list(&branch.body, &item)? == Flow::Break {
                break;
            }
        }
        self.variables.truncate(scope);
        Ok(flow)
    }

    fn include(&mut self, call: &'t TemplateNode, dot: &Value) -> Result<(), Error> {
        let unknown = || Problem::Misuse("no template of this name is defined").at(call.pos);
        let body = self.template.named.get(&call.name).ok_or_else(unknown)?;
        let dot = match &call.pipe {
            Some(pipe) => self.pipeline(pipe, dot)?,
            None => Value::Missing,
        };
        let outer = std::mem::replace(&mut self.variables, vec![("$", dot.clone())]);
        self.list(body, &dot)?;
        self.variables = outer;
        Ok(())
    }

    /// Declares or assigns a pipeline's variables. The last one takes the last value.
    fn bind<const N: usize>(
        &mut self,
        pipe: &'t PipeNode,
        values: [Value; N],
    ) -> Result<(), Error> {
        for (name, value) in pipe.decl.iter().rev().zip(values.into_iter().rev()) {
            if pipe.is_assign {
                *self.variable(name, pipe.pos)? = value;
            } else {
                self.variables.push((name, value));
            }
        }
        Ok(())
    }

    fn variable(&mut self, name: &str, position: Pos) -> Result<&mut Value, Error> {
        let found = self.variables.iter_mut().rfind(|(known, _)| *known == name);
        found
            .map(|(_, value)| value)
            .ok_or_else(|| UNDEFINED_VARIABLE.at(position))
    }

    fn pipeline(&mut self, pipe: &PipeNode, dot: &Value) -> Result<Value, Error> {
        let mut piped = None;
        for command in &pipe.commands {
            piped = Some(self.command(command, dot, piped)?);
        }
        Ok(piped.unwrap_or(Value::Missing))
    }

    fn command(
        &mut self,
        command: &CommandNode,
        dot: &Value,
        piped: Option<Value>,
    ) -> Result<Value, Error> {
        match command.args.as_slice() {
            [Expr::Identifier(position, name), arguments @ ..] => {
                self.call(name, arguments, piped, dot, *position)
            }
            [Expr::Nil(position)] => Err(Problem::Misuse("nil is not a command").at(*position)),
            [operand] if piped.is_none() => self.operand(operand, dot),
            _ => Err(Problem::Misuse("only a function takes arguments").at(command.pos)),
        }
    }

    fn call(
        &mut self,
        name: &str,
        arguments: &[Expr],
        piped: Option<Value>,
        dot: &Value,
        position: Pos,
    ) -> Result<Value, Error> {
        self.step(position)?;
        let function =
            Function::named(name).ok_or_else(|| Problem::UnknownFunction.at(position))?;
        let mut values = Vec::new();
        for argument in arguments {
            let value = self.operand(argument, dot)?;
            if function.is_decided_by(&value) {
                return Ok(value);
            }
            values.push(value);
        }
        values.extend(piped);
        function
            .apply(&values, &mut self.memory)
            .map_err(|problem| problem.at(position))
    }

    fn operand(&mut self, operand: &Expr, dot: &Value) -> Result<Value, Error> {
        let position = operand.pos();
        self.step(position)?;
        let (start, path): (Value, &[SmolStr]) = match operand {
            Expr::Dot(_) => (dot.clone(), &[]),
            Expr::Field(_, path) => (dot.clone(), path),
            Expr::Variable(_, name, path) => (self.variable(name, position)?.clone(), path),
            Expr::Chain(_, inner, path) => (self.operand(inner, dot)?, path),
            Expr::Pipe(_, pipe) => return self.pipeline(pipe, dot),
            Expr::Identifier(_, name) => return self.call(name, &[], None, dot, position),
            Expr::String(_, text) => return Ok(Value::String(text.clone())),
            Expr::Bool(_, truth) => return Ok(Value::Bool(*truth)),
            Expr::Nil(_) => return Ok(Value::Missing),
            Expr::Number(_, Number::Int(number)) => return Ok(Value::Int(*number)),
            Expr::Number(_, Number::Float(number)) => return Ok(Value::Float(*number)),
            Expr::Number(_, Number::Uint(_)) => {
                return Err(Problem::Misuse("this number is too large").at(position));
            }
        };
        path.iter().try_fold(start, |value, name| {
            self.step(position)?;
            field(&value, name).map_err(|problem| problem.at(position))
        })
    }
}

fn field(value: &Value, name: &str) -> Result<Value, Problem> {
    match value {
        Value::Struct(fields) => match fields.iter().find(|(known, _)| *known == name) {
            Some((_, value)) => Ok(value.clone()),
            None => Err(Problem::UnknownField(
                fields.iter().map(|(known, _)| *known).collect(),
            )),
        },
        Value::Map(map) => Ok(map.get(name).cloned().unwrap_or(Value::Missing)),
        Value::Missing => Ok(Value::Missing),
        Value::Pointer(Some(target)) => field(target, name),
        Value::Pointer(None) => Err(Problem::Misuse(
            "asks for a field of something that is not set; guard it with `with`",
        )),
        _ => Err(Problem::Misuse(
            "asks for a field of something that has none",
        )),
    }
}
