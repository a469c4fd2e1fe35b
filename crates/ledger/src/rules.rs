//! What a limit is, apart from how it is enforced.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::classes::{NumberOrText, is_a_name};
use crate::{Amount, Classes};

/// The share of each holder of a limit without a maximum.
pub const UNLIMITED: u32 = u32::MAX;

const HIGHEST_MAX: u32 = 1_000_000;

/// Where a limit with `max: auto` begins, unless it has a `start` or had a number before.
const DEFAULT_START: u32 = 16;

const MOST_CLASSES: usize = 32;
const MOST_PATTERNS: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// Each permit is granted by the control plane.
    #[default]
    #[serde(rename = "leases")]
    Leases,
    /// Each holder spends a share with no I/O, and overflows into leases.
    #[serde(rename = "quotas")]
    Quotas,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    #[default]
    #[serde(rename = "transactions")]
    Transactions,
    /// They outlive their holder, so they are only ever shared out, and never reclaimed for silence.
    #[serde(rename = "connections")]
    Connections,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Applications share a full limit equally, and each has its own line.
    #[default]
    Fair,
    /// There is one line, or one for each class.
    Arrival,
}

/// What becomes of the permit of a transaction that has been idle for a while.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stalled {
    #[default]
    Release,
    Hold,
}

/// What a user sets as `max`. In JSON it is a number, `"auto"` or null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Max {
    Number(u32),
    Auto,
    Unlimited,
}

/// The least and the most that a limit with `max: auto` may become.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "GivenBounds")]
pub struct Bounds {
    pub min: u32,
    pub max: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GivenBounds {
    min: Option<u32>,
    max: Option<u32>,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { min: 2, max: 1000 }
    }
}

impl From<GivenBounds> for Bounds {
    fn from(given: GivenBounds) -> Self {
        Self::new(given.min, given.max)
    }
}

impl Bounds {
    /// A default gives way to the bound that is given.
    pub fn new(min: Option<u32>, max: Option<u32>) -> Self {
        let default = Self::default();
        Self {
            min: min.unwrap_or(default.min.min(max.unwrap_or(u32::MAX))),
            max: max.unwrap_or(default.max.max(min.unwrap_or(0))),
        }
    }

    pub(crate) fn clamp(self, limit: f64) -> f64 {
        limit.max(self.min.into()).min(self.max.into())
    }
}

impl Order {
    pub const ALL: [Self; 2] = [Self::Fair, Self::Arrival];

    pub fn name(self) -> &'static str {
        match self {
            Self::Fair => "fair",
            Self::Arrival => "arrival",
        }
    }
}

impl Stalled {
    pub const ALL: [Self; 2] = [Self::Release, Self::Hold];

    pub fn name(self) -> &'static str {
        match self {
            Self::Release => "release",
            Self::Hold => "hold",
        }
    }
}

impl Mode {
    pub const ALL: [Self; 2] = [Self::Leases, Self::Quotas];

    pub fn name(self) -> &'static str {
        match self {
            Self::Leases => "leases",
            Self::Quotas => "quotas",
        }
    }
}

impl Unit {
    pub const ALL: [Self; 2] = [Self::Transactions, Self::Connections];

    pub fn name(self) -> &'static str {
        match self {
            Self::Transactions => "transactions",
            Self::Connections => "connections",
        }
    }
}

/// Serialised, they are part of the answer of `GET /v1/limits/{name}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Rules {
    /// The number that is in force. `None` is unlimited.
    pub max: Option<u32>,
    /// A tuner sets `max`, within `bounds`.
    pub auto: bool,
    pub bounds: Bounds,
    pub start: Option<u32>,
    pub order: Order,
    pub stalled: Stalled,
    pub classes: Classes,
    pub mode: Mode,
    pub unit: Unit,
    /// The longest that the line may be.
    pub max_waiting: u32,
    /// The longest `ttl` of a timed permit, and so the time for which a store that may have forgotten some grants nothing.
    pub max_ttl_s: u32,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            max: None,
            auto: false,
            bounds: Bounds::default(),
            start: None,
            order: Order::default(),
            stalled: Stalled::default(),
            classes: Classes::new(),
            mode: Mode::default(),
            unit: Unit::default(),
            max_waiting: 10_000,
            max_ttl_s: 60,
        }
    }
}

impl Rules {
    pub fn max_ttl(&self) -> Duration {
        Duration::from_secs(self.max_ttl_s.into())
    }

    /// What the user has set.
    pub fn setting(&self) -> Max {
        match self.max {
            _ if self.auto => Max::Auto,
            Some(max) => Max::Number(max),
            None => Max::Unlimited,
        }
    }

    /// Whether a user has set both alike. The number that `max: auto` has found is no setting.
    pub fn is_set_like(&self, other: &Self) -> bool {
        RulesChange::between(self, other) == RulesChange::default()
    }

    /// The most that its `max` can become by itself.
    pub fn highest(&self) -> Option<u32> {
        if self.auto { Some(self.bounds.max) } else { self.max }
    }

    pub fn check(&self) -> Result<(), InvalidRules> {
        let Bounds { min, max } = self.bounds;
        match self {
            _ if min == 0 || min > max || max > HIGHEST_MAX => Err(InvalidRules::Bounds),
            Self { max: Some(max), .. } if *max > HIGHEST_MAX => Err(InvalidRules::Max),
            Self { start: Some(start), .. } if !(min..=max).contains(start) => Err(InvalidRules::Start(min, max)),
            Self { max: None, unit: Unit::Connections, .. } => Err(InvalidRules::UnlimitedConnections),
            Self { max_waiting: 1_000_001.., .. } => Err(InvalidRules::MaxWaiting),
            Self { max_ttl_s: 0 | 3601.., .. } => Err(InvalidRules::MaxTtl),
            _ => self.check_classes(),
        }
    }

    fn check_classes(&self) -> Result<(), InvalidRules> {
        let classes = || self.classes.values();
        let patterns = || classes().flat_map(|class| class.applications.iter().chain(&class.roles));
        let percent = |amount| if let Some(Amount::Percent(percent)) = amount { u32::from(percent) } else { 0 };
        if self.unit == Unit::Connections && !self.classes.is_empty() {
            Err(InvalidRules::ClassesOfConnections)
        } else if self.classes.len() > MOST_CLASSES || patterns().count() > MOST_PATTERNS {
            Err(InvalidRules::TooManyClasses)
        } else if !self.classes.keys().chain(patterns()).all(|name| is_a_name(name)) {
            Err(InvalidRules::ClassName)
        } else if classes().map(|class| percent(class.reserve)).sum::<u32>() > 100 {
            Err(InvalidRules::Reserves)
        } else {
            Ok(())
        }
    }

    /// For the name of their limit.
    pub fn check_name(name: &str) -> Result<(), InvalidRules> {
        if is_a_name(name) && !name.contains('/') { Ok(()) } else { Err(InvalidRules::Name) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidRules {
    #[error("a limit's name must have 1 to 128 bytes, and no `/` or control character")]
    Name,
    #[error("`max` must be at most 1000000")]
    Max,
    #[error("a limit on connections needs a `max`")]
    UnlimitedConnections,
    #[error("`max_waiting` must be at most 1000000")]
    MaxWaiting,
    #[error("`max_ttl` must be from 1s to 1h")]
    MaxTtl,
    #[error("`bounds` must have 1 <= min <= max <= 1000000")]
    Bounds,
    #[error("`start` must be within `bounds`, which are {0} and {1}")]
    Start(u32, u32),
    #[error("a limit on connections can have no `classes`, since agents do not see callers")]
    ClassesOfConnections,
    #[error("a limit can have {MOST_CLASSES} classes, with {MOST_PATTERNS} applications and roles in all")]
    TooManyClasses,
    #[error("a class's name, applications and roles must each have 1 to 128 bytes, and no control character")]
    ClassName,
    #[error("the classes' reserves add up to more than 100%")]
    Reserves,
}

/// What is left out stays as it is. Serialised, it is the body of `PUT /v1/limits/{name}`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RulesChange {
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub max: Option<Max>,
    pub bounds: Option<Bounds>,
    /// `Some(None)` takes it away.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub start: Option<Option<u32>>,
    pub order: Option<Order>,
    pub stalled: Option<Stalled>,
    /// They replace all that it has.
    pub classes: Option<Classes>,
    pub mode: Option<Mode>,
    pub unit: Option<Unit>,
    pub max_waiting: Option<u32>,
    pub max_ttl_s: Option<u32>,
}

/// Tells null from a key that is left out.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

impl Serialize for Max {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Number(max) => max.serialize(serializer),
            Self::Auto => serializer.serialize_str("auto"),
            Self::Unlimited => serializer.serialize_none(),
        }
    }
}

impl<'de> Deserialize<'de> for Max {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Option::deserialize(deserializer)? {
            Some(NumberOrText::Number(max)) => Ok(Self::Number(max)),
            Some(NumberOrText::Text(text)) if text == "auto" => Ok(Self::Auto),
            Some(NumberOrText::Text(_)) => Err(de::Error::custom("`max` must be a whole number, \"auto\" or null")),
            None => Ok(Self::Unlimited),
        }
    }
}

impl RulesChange {
    pub(crate) fn between(old: &Rules, new: &Rules) -> Self {
        Self {
            max: (new.setting() != old.setting()).then_some(new.setting()),
            bounds: (new.bounds != old.bounds).then_some(new.bounds),
            start: (new.start != old.start).then_some(new.start),
            order: (new.order != old.order).then_some(new.order),
            stalled: (new.stalled != old.stalled).then_some(new.stalled),
            classes: (new.classes != old.classes).then(|| new.classes.clone()),
            mode: (new.mode != old.mode).then_some(new.mode),
            unit: (new.unit != old.unit).then_some(new.unit),
            max_waiting: (new.max_waiting != old.max_waiting).then_some(new.max_waiting),
            max_ttl_s: (new.max_ttl_s != old.max_ttl_s).then_some(new.max_ttl_s),
        }
    }

    pub fn applied_to(&self, rules: &Rules) -> Rules {
        let setting = self.max.unwrap_or(rules.setting());
        let start = self.start.unwrap_or(rules.start);
        let mut bounds = self.bounds.unwrap_or(rules.bounds);
        if bounds == Bounds::default() {
            bounds =
                start.map_or(bounds, |start| Bounds { min: bounds.min.min(start.max(1)), max: bounds.max.max(start) });
        }
        let max = match setting {
            Max::Number(max) => Some(max),
            Max::Unlimited => None,
            Max::Auto => {
                let starts_afresh = !rules.auto || start != rules.start;
                let from = start.filter(|_| starts_afresh).or(rules.max).unwrap_or(DEFAULT_START);
                Some(from.max(bounds.min).min(bounds.max))
            }
        };
        Rules {
            max,
            auto: setting == Max::Auto,
            bounds,
            start,
            order: self.order.unwrap_or(rules.order),
            stalled: self.stalled.unwrap_or(rules.stalled),
            classes: self.classes.clone().unwrap_or_else(|| rules.classes.clone()),
            mode: self.mode.unwrap_or(rules.mode),
            unit: self.unit.unwrap_or(rules.unit),
            max_waiting: self.max_waiting.unwrap_or(rules.max_waiting),
            max_ttl_s: self.max_ttl_s.unwrap_or(rules.max_ttl_s),
        }
    }
}
