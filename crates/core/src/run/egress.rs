//! Logging a run's connections, with caps so that a flood of them cannot swell the log.

use std::collections::BTreeMap;

use super::State;
use crate::event::Event;
use crate::policy::Connection;

const MAX_ALIKE: u32 = 20;
/// Admitted and refused targets are counted apart, so that neither crowds the other out.
const MAX_TARGETS: usize = 200;
const MAX_ADVICE: usize = 3;

/// How often each connection decision has been logged.
#[derive(Clone, Debug, Default)]
pub(crate) struct Connections(BTreeMap<Connection, u32>);

impl Connections {
    pub(super) fn event(&self, connection: Connection) -> Option<Event> {
        let of_its_kind = || self.0.keys().filter(|it| it.admitted == connection.admitted).count();
        let has_room = match self.0.get(&connection) {
            Some(logged) => *logged < MAX_ALIKE,
            None => of_its_kind() < MAX_TARGETS,
        };
        has_room.then_some(Event::Connection(connection))
    }

    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::Connection(connection) => *self.0.entry(connection.clone()).or_default() += 1,
            Event::SettingsChange { .. } => self.0.clear(),
            _ => {}
        }
    }

    pub(super) fn advice(&self) -> impl Iterator<Item = String> {
        self.0.keys().filter_map(Connection::advice).take(MAX_ADVICE)
    }
}

impl State {
    /// Whether this decision has been logged only once.
    pub fn is_first(&self, connection: &Connection) -> bool {
        self.connections.0.get(connection) == Some(&1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_refusals_is_cut_short_and_hides_no_admission() {
        let mut log = Connections::default();
        let mut offer = |number: usize, admitted: bool| {
            let target = format!("h{number}.example:443");
            let connection = Connection { target, list: String::new(), admitted, lacks: None };
            log.event(connection).inspect(|event| log.apply(event)).is_some()
        };
        assert_eq!((0..1000).filter(|_| offer(0, false)).count(), 20);
        assert_eq!((1..1000).filter(|number| offer(*number, false)).count(), 199);
        assert!(offer(5000, true));
    }
}
