//! The devices that one node can use, and which of them could meet a request.

use crate::cache::{Cause, Devices, Slice};
use crate::model::{Device, DeviceId, DeviceRequest, DeviceTaintRule, Name, Node, Taint};

#[derive(Clone)]
pub(super) struct Offered<'a> {
    pub(super) slice: &'a Slice,
    index: usize,
    pub(super) id: DeviceId,
    pub(super) is_taken: bool,
}

impl<'a> Offered<'a> {
    pub(super) fn device(&self) -> &'a Device {
        &self.slice.spec.devices[self.index]
    }
}

#[derive(Clone)]
pub(super) struct Offer<'a> {
    all: &'a Devices,
    pub(super) devices: Vec<Offered<'a>>,
    has_invalid_pool: bool,
    has_incomplete_pool: bool,
    /// Whether a device on which a selector errs is only passed over.
    pub(super) is_lenient: bool,
}

/// A selector that has erred: its class, unless it is the request's own, its index, and the error.
pub(super) type Failure = (Option<Name>, usize, String);

/// How far a device gets with a request.
enum Sifted {
    OfAnotherClass,
    FailsSelector(usize),
    Tainted,
    Taken,
    Eligible,
}

impl<'a> Offer<'a> {
    pub(super) fn on(all: &'a Devices, node: &'a Node, is_taken: impl Fn(&DeviceId) -> bool) -> Self {
        let mut offer = Self {
            all,
            devices: Vec::new(),
            has_invalid_pool: false,
            has_incomplete_pool: false,
            is_lenient: false,
        };
        for (pool, slice) in all.inventory.reachable(node) {
            offer.has_invalid_pool |= !pool.is_valid;
            offer.has_incomplete_pool |= !pool.is_complete;
            let usable =
                slice.spec.devices.iter().enumerate().filter(|(_, it)| pool.is_valid && !it.is_unsupported);
            offer.devices.extend(usable.map(|(index, _)| {
                let id = slice.id(index);
                Offered { slice, index, is_taken: is_taken(&id), id }
            }));
        }
        offer
    }

    /// The same as it would be if no device were taken.
    pub(super) fn emptied(mut self) -> Self {
        self.devices.iter_mut().for_each(|device| device.is_taken = false);
        Self { is_lenient: true, ..self }
    }

    /// The indices of the devices that could meet the request, if those are enough.
    pub(super) fn eligible(
        &self,
        request: &DeviceRequest,
        steps: &mut usize,
    ) -> Result<Result<Vec<usize>, Cause>, Failure> {
        if request.count.is_none() && (self.has_invalid_pool || self.has_incomplete_pool) {
            return Ok(Err(Cause::UnsoundPool));
        }
        let (mut eligible, mut failing, mut tainted, mut taken) =
            (Vec::new(), vec![0; request.selectors.len()], 0, 0);
        for (index, device) in self.devices.iter().enumerate() {
            // kube-scheduler comes upon an error only in a device that it might have taken.
            let is_met = |count| eligible.len() >= count || (device.is_taken && !request.has_admin_access);
            match self.sift(request, device, steps) {
                Ok(Sifted::Eligible) => eligible.push(index),
                Ok(Sifted::Taken) => taken += 1,
                Ok(Sifted::Tainted) => tainted += 1,
                Ok(Sifted::FailsSelector(selector)) => failing[selector] += 1,
                Err(failure) if !self.is_lenient && !request.count.is_some_and(is_met) => {
                    return Err(failure);
                }
                Ok(Sifted::OfAnotherClass) | Err(_) => {}
            }
        }
        let matching = eligible.len() + taken + tainted;
        let wanted = request.count.unwrap_or(matching.max(1));
        let mut left = matching + failing.iter().sum::<usize>();
        Ok(if eligible.len() >= wanted {
            Ok(eligible)
        } else if left < wanted {
            Err(if self.has_invalid_pool { Cause::UnsoundPool } else { Cause::Class })
        } else if let Some(selector) = failing.iter().position(|failed| {
            left -= failed;
            left < wanted
        }) {
            Err(Cause::Selector(selector as u16))
        } else {
            Err(if matching - tainted < wanted { Cause::Tainted } else { Cause::Taken })
        })
    }

    /// Whether only its being taken keeps a device from the request.
    pub(super) fn is_missed_by(&self, request: &DeviceRequest, device: &Offered) -> bool {
        matches!(self.sift(request, device, &mut 0), Ok(Sifted::Taken))
    }

    fn sift(&self, request: &DeviceRequest, offered: &Offered, steps: &mut usize) -> Result<Sifted, Failure> {
        *steps += 1;
        let (Some(class), device) = (self.all.classes.get(&request.class), (offered.slice, offered.index))
        else {
            return Ok(Sifted::OfAnotherClass);
        };
        let of_class = |(index, error)| (Some(request.class.clone()), index, error);
        if self.all.first_failed(&class.selectors, device, steps).map_err(of_class)?.is_some() {
            return Ok(Sifted::OfAnotherClass);
        }
        let of_request = |(index, error)| (None, index, error);
        if let Some(selector) =
            self.all.first_failed(&request.selectors, device, steps).map_err(of_request)?
        {
            return Ok(Sifted::FailsSelector(selector));
        }
        let bars = |taint: &Taint| !request.tolerations.iter().any(|toleration| toleration.tolerates(taint));
        let mut rules = self.all.taint_rules.values().filter(|rule| bars(&rule.taint));
        Ok(
            if offered.device().taints.iter().any(bars)
                || rules.any(|rule| self.applies(rule, offered, steps))
            {
                Sifted::Tainted
            } else if offered.is_taken && !request.has_admin_access {
                Sifted::Taken
            } else {
                Sifted::Eligible
            },
        )
    }

    /// As upstream, a rule whose selector errs taints nothing.
    fn applies(
        &self,
        rule: &DeviceTaintRule,
        Offered { slice, index, id, .. }: &Offered,
        steps: &mut usize,
    ) -> bool {
        let parts = [
            (&rule.devices.driver, &id.driver),
            (&rule.devices.pool, &id.pool),
            (&rule.devices.device, &id.device),
        ];
        let mut passes =
            |selectors: &[Name]| self.all.first_failed(selectors, (slice, *index), steps) == Ok(None);
        parts.iter().all(|(wanted, own)| wanted.is_empty() || wanted == own)
            && rule
                .class
                .as_ref()
                .is_none_or(|class| self.all.classes.get(class).is_some_and(|it| passes(&it.selectors)))
            && passes(&rule.selectors)
    }
}
