//! Reading messages.
//!
//! They come from strangers, so anything unexpected is an error, and nothing is allocated for a length that the bytes do not have.

use bpvm::replication::{Input, NetworkId, damaged, require};
use bpvm::stable::Result;

use super::movement::{Movement, Parts};
use super::{
    Acknowledgement, Call, ClassName, FromClient, FromServer, Item, Moment, Newcomer, ObjectName,
    Record, SlotId, SlotValue, Update, VERSION, item, message,
};

/// Text that will be shown to people, and so must not steer a terminal or forge a line of a log.
fn words(input: &mut Input<'_>) -> Result<String> {
    const MOST_LETTERS: usize = 1000;
    Ok(input
        .text()?
        .chars()
        .take(MOST_LETTERS)
        .map(|letter| if letter.is_control() { ' ' } else { letter })
        .collect())
}

fn call(actor: u64, input: &mut Input<'_>) -> Result<Call> {
    let target = NetworkId { actor, part: input.narrow()? };
    let event = input.narrow()?;
    let length = input.narrow()?;
    Ok(Call { target, event, arguments: input.take(length)?.to_vec() })
}

impl<'a> FromClient<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let input = &mut Input::new(bytes);
        let message = match input.narrow()? {
            message::GOODBYE => Self::Goodbye(words(input)?),
            message::HELLO if input.number()? != VERSION => return Ok(Self::OtherVersion),
            message::HELLO => Self::Hello { name: words(input)?, manifest: input.text()? },
            message::ACKNOWLEDGE => Self::Acknowledge(Acknowledgement {
                batches: input.number()?,
                latest: input.number()?,
                taken: !input.number()?,
            }),
            message::CALL => Self::Call(call(input.number()?, input)?),
            _ => return Err(damaged("a message is of no known kind")),
        };
        input.finish().map(|()| message)
    }
}

impl FromServer {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let input = &mut Input::new(bytes);
        match input.narrow()? {
            message::GOODBYE => Ok(Self::Goodbye(words(input)?)),
            message::BATCH => Ok(Self::Batch(Update::read(input)?)),
            message::PACKET => {
                let sequence = input.number()?;
                let needs = input.number()?;
                let update = Update::read(input)?;
                let may_be_lost = |item: &Item| match item {
                    Item::Record(record) => record.slots.iter().all(|slot| !slot.is_delta),
                    other => matches!(other, Item::Event(_)),
                };
                require(
                    update.items.iter().all(may_be_lost),
                    "a packet has what only a batch may",
                )?;
                Ok(Self::Packet { sequence, needs, update })
            }
            _ => Err(damaged("a message is of no known kind")),
        }
    }
}

impl Update {
    fn read(input: &mut Input<'_>) -> Result<Self> {
        let moment = Moment { tick: input.number()?, milliseconds: input.number()? };
        let mut items = Vec::new();
        let mut actor = 0u64;
        while !input.is_at_end() {
            let kind = input.take(1)?[0];
            actor = actor.wrapping_add_signed(input.int()?);
            items.push(Item::read(kind, actor, moment.tick, input)?);
        }
        Ok(Self { moment, items })
    }
}

impl Item {
    fn read(kind: u8, actor: u64, tick: u64, input: &mut Input<'_>) -> Result<Self> {
        Ok(match kind {
            ..item::EVENT => {
                let movement = Movement::read(Parts(kind & !item::HAS_SLOTS), input)?;
                let slots = if kind & item::HAS_SLOTS == 0 {
                    Vec::new()
                } else {
                    input.list(SlotValue::read)?
                };
                Self::Record(Record { actor, tick, movement, slots })
            }
            item::EVENT => Self::Event(call(actor, input)?),
            item::SPAWN => {
                Self::Spawn { actor, is_own: input.flag()?, newcomer: Newcomer::read(input)? }
            }
            item::END | item::LEAVE => Self::End { actor, is_destroyed: kind == item::END },
            item::OWNERSHIP => Self::Ownership { actor, is_own: input.flag()? },
            item::ADD_PART => Self::AddPart {
                id: NetworkId { actor, part: input.narrow()? },
                newcomer: Newcomer::read(input)?,
            },
            item::REMOVE_PART => Self::RemovePart(NetworkId { actor, part: input.narrow()? }),
            item::WELCOME => {
                Self::Welcome { player: input.index(bpvm_stdlib::gameplay::bridge::MOST_PLAYERS)? }
            }
            item::PACE => Self::Pace(f64::from_bits(input.bits()?)),
            item::CLOSE_LEVEL => Self::CloseLevel,
            item::LOAD_LEVEL => Self::LoadLevel {
                script: actor,
                is_sublevel: input.flag()?,
                class: ClassName::read(input)?,
            },
            item::UNLOAD_LEVEL => Self::UnloadLevel { script: actor },
            _ => return Err(damaged("an item is of no known kind")),
        })
    }
}

impl SlotValue {
    fn read(input: &mut Input<'_>) -> Result<Self> {
        let head: usize = input.narrow()?;
        let part = if head & 1 == 0 { 0 } else { input.narrow()? };
        let age = input.number()?;
        let length = input.narrow()?;
        Ok(Self {
            slot: SlotId { part, property: head >> 2 },
            age,
            is_delta: head & 2 != 0,
            bytes: input.take(length)?.to_vec(),
        })
    }
}

impl Newcomer {
    fn read(input: &mut Input<'_>) -> Result<Self> {
        let name = |input: &mut Input<'_>| match input.number()? {
            0 => Ok(ObjectName::Other(input.text()?.to_owned())),
            number => Ok(ObjectName::Numbered(number - 1)),
        };
        Ok(Self { class: ClassName::read(input)?, names: input.list(name)? })
    }
}

impl ClassName {
    fn read(input: &mut Input<'_>) -> Result<Self> {
        match input.narrow::<usize>()? {
            0 => Ok(Self::New(words(input)?)),
            number => Ok(Self::Known(number - 1)),
        }
    }
}
