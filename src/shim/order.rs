//! What a shim is told: what to run, and within which limits. A tool that preloads is started
//! by an order that is `ahead`, and gets its job as the `input` of a second one.
//!
//! On the wire it is `1 LENGTH\n`, then that many bytes of fields. Each field starts with a
//! letter that names it and ends in NUL. The length tells a whole order from one cut short
//! by the server's death.

use std::{io::BufRead, time::Duration};

#[derive(Debug, Default, Clone, PartialEq)]
pub struct Order {
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
    pub timeout: Duration,
    pub disk_bytes: u64,
    pub ahead: bool,
    /// For the standard input of a tool that was started ahead.
    pub input: String,
}

impl Order {
    /// No text may hold NUL. Arguments and manifests that do are refused long before this.
    pub fn encode(&self) -> Vec<u8> {
        let mut body = format!("t{}\0d{}\0", self.timeout.as_millis(), self.disk_bytes);
        body += &format!("p{}\0i{}\0", self.ahead, self.input);
        for argument in &self.command {
            body += &format!("a{argument}\0");
        }
        for (name, value) in &self.env {
            body += &format!("e{name}={value}\0");
        }
        format!("1 {}\n{body}", body.len()).into_bytes()
    }

    pub fn read(input: &mut impl BufRead) -> Option<Self> {
        let mut header = String::new();
        input.read_line(&mut header).ok()?;
        let length = header.strip_prefix("1 ")?.strip_suffix('\n')?;
        let mut body = vec![0; length.parse().ok()?];
        input.read_exact(&mut body).ok()?;

        let mut order = Self::default();
        for field in String::from_utf8(body).ok()?.split_terminator('\0') {
            match field.split_at_checked(1)? {
                ("t", millis) => order.timeout = Duration::from_millis(millis.parse().ok()?),
                ("d", bytes) => order.disk_bytes = bytes.parse().ok()?,
                ("p", ahead) => order.ahead = ahead.parse().ok()?,
                ("i", input) => order.input = input.to_owned(),
                ("a", argument) => order.command.push(argument.to_owned()),
                ("e", pair) => {
                    let (name, value) = pair.split_once('=')?;
                    order.env.push((name.to_owned(), value.to_owned()));
                }
                _ => return None,
            }
        }
        (!order.command.is_empty()).then_some(order)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_order_arrives_whole_or_not_at_all() {
        let order = Order {
            command: vec!["echo".into(), String::new(), "a b\nβ $(id)".into()],
            env: vec![("A".into(), "b=c".into())],
            timeout: Duration::from_secs(3),
            disk_bytes: 7,
            ahead: true,
            input: "{}\n".into(),
        };
        let bytes = order.encode();
        assert_eq!(Order::read(&mut &bytes[..]), Some(order));
        for cut in 0..bytes.len() {
            assert_eq!(Order::read(&mut &bytes[..cut]), None, "cut at {cut}");
        }
    }
}
