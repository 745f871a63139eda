//! Context windows and prices from the bundled table, and estimates for models that it lacks.

use donegate_core::settings::{Api, Price, Surcharge};
use genai_prices::{Calculator, PriceCalculation, PriceRequest, Usage, UsageKey};

use super::VendorModel;

/// A new model has cost up to about twice as much as the one before it.
const PRICE_MARGIN: f64 = 2.0;

/// The basis of an estimate: a vendor's listed models, newest first, and the family to prefer.
pub(super) struct SimilarModels<'a> {
    listed: Vec<VendorModel>,
    family: Option<&'a str>,
}

impl<'a> SimilarModels<'a> {
    pub(super) fn of(api: Api, family: Option<&'a str>) -> Self {
        let vendor = match api {
            Api::Anthropic => "anthropic",
            Api::Gemini => "google",
            Api::OpenaiChat | Api::OpenaiResponses => "openai",
        };
        let provider = Calculator::bundled().providers().filter(|it| it.id() == vendor);
        let listed = provider.flat_map(|it| it.models()).filter_map(|it| VendorModel::of(it.id()));
        let mut listed = Vec::from_iter(listed.filter(|it| it.api.serves(api)));
        listed.sort_by_key(|it| std::cmp::Reverse(it.version));
        Self { listed, family }
    }

    fn in_family(&self) -> impl Iterator<Item = Listing<'_>> {
        let listed = self.listed.iter().filter(|it| Some(it.family.as_str()) == self.family);
        listed.map(|it| Listing::at_vendor(&it.name))
    }

    fn newest_generation(&self) -> impl Iterator<Item = Listing<'_>> {
        let major = |model: &VendorModel| model.version.map(|(major, _)| major);
        let newest = self.listed.first().and_then(major);
        let listed = self.listed.iter().filter(move |it| major(it) == newest);
        listed.map(|it| Listing::at_vendor(&it.name))
    }

    /// The window of the family's newest model, or else the smallest in the newest generation.
    pub(super) fn window(&self) -> Option<u64> {
        let least = || self.newest_generation().filter_map(Listing::window).min();
        self.in_family().next().and_then(Listing::window).or_else(least)
    }

    /// The price of the family's newest model, or else the newest generation's highest, padded.
    pub(super) fn price(&self) -> Option<Price> {
        let dearest = || {
            let prices = self.newest_generation().filter_map(Listing::price);
            prices.max_by(|a, b| a.output.total_cmp(&b.output))
        };
        let known = self.in_family().find_map(Listing::price).or_else(dearest)?;
        let raised = |rate| rate * PRICE_MARGIN;
        Some(Price {
            input: raised(known.input),
            output: raised(known.output),
            cache_read: known.cache_read.map(raised),
            cache_write: known.cache_write.map(raised),
            estimated: true,
            ..known
        })
    }
}

/// A model in the price table. `genai-prices` exposes only the cost of a call, so the rates are
/// derived from the cost of sample calls.
#[derive(Clone, Copy)]
pub(super) struct Listing<'a> {
    pub(super) name: &'a str,
    pub(super) base_url: Option<&'a str>,
}

impl<'a> Listing<'a> {
    const SAMPLE: u64 = 1000;
    const LONGEST_REQUEST: u64 = 4_000_000;

    /// At its vendor's list price.
    pub(super) fn at_vendor(name: &'a str) -> Self {
        Self { name, base_url: None }
    }

    fn quote(self, input: u64, also: Option<UsageKey>) -> Option<PriceCalculation> {
        let mut usage = Usage::from([(UsageKey::INPUT_TOKENS, input as f64)]);
        usage.extend(also.map(|key| (key, Self::SAMPLE as f64)));
        let mut request = PriceRequest::new(self.name, &usage);
        request.provider_api_url = self.base_url;
        genai_prices::calculate(&request).ok()
    }

    pub(super) fn window(self) -> Option<u64> {
        let quote = self.quote(Self::SAMPLE, None)?;
        let provider = Calculator::bundled().providers().find(|p| p.id() == quote.provider_id)?;
        provider.models().find(|model| model.id() == quote.model_id)?.context_window()
    }

    /// The input and output rates of a request of this size.
    fn rates(self, input: u64) -> Option<(f64, f64)> {
        let quote = self.quote(input, Some(UsageKey::OUTPUT_TOKENS))?;
        Some((rate(quote.input_price, input), rate(quote.output_price, Self::SAMPLE)))
    }

    pub(super) fn price(self) -> Option<Price> {
        // A model that is listed without rates is quoted at nothing, which does not make it free.
        let (input, output) = self.rates(Self::SAMPLE).filter(|(i, o)| *i > 0.0 && *o > 0.0)?;
        let cached =
            |key| Some(rate(self.quote(Self::SAMPLE, Some(key))?.input_price, Self::SAMPLE));
        Some(Price {
            input,
            output,
            cache_read: cached(UsageKey::CACHE_READ_TOKENS),
            cache_write: cached(UsageKey::CACHE_WRITE_TOKENS),
            cache_write_long: None,
            estimated: false,
            long: self.surcharge((input, output)),
        })
    }

    fn surcharge(self, ordinary: (f64, f64)) -> Option<Surcharge> {
        let (input, output) = self.rates(Self::LONGEST_REQUEST).filter(|long| *long != ordinary)?;
        let (mut above, mut dearer) = (Self::SAMPLE, Self::LONGEST_REQUEST);
        while dearer - above > 1 {
            let middle = above.midpoint(dearer);
            *(if self.rates(middle)? == ordinary { &mut above } else { &mut dearer }) = middle;
        }
        Some(Surcharge {
            above,
            input_factor: input / ordinary.0,
            output_factor: output / ordinary.1,
        })
    }
}

/// Dollars per million tokens, rounded to remove floating-point noise.
fn rate(dollars: f64, tokens: u64) -> f64 {
    (dollars / tokens as f64 * 1e12).round() / 1e6
}
