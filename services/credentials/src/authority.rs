use anyhow::Result;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

const DAY: SignedDuration = SignedDuration::from_hours(24);

/// A certificate authority.
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    /// Its certificate, in PEM.
    pub certificate: String,
}

/// A certificate and its key, in PEM.
#[non_exhaustive]
pub struct Issued {
    /// In PEM.
    pub certificate: String,
    /// The private key, in PEM.
    pub key: String,
}

impl Authority {
    /// A new one, good for twenty years.
    pub fn generate() -> Result<Self> {
        let (params, key) = (Self::params()?, KeyPair::generate()?);
        Ok(Self { certificate: params.self_signed(&key)?.pem(), issuer: Issuer::new(params, key) })
    }

    pub(crate) fn restore(certificate: String, key: &str) -> Result<Self> {
        Ok(Self { certificate, issuer: Issuer::new(Self::params()?, KeyPair::from_pem(key)?) })
    }

    pub(crate) fn key(&self) -> String {
        self.issuer.key().serialize_pem()
    }

    fn params() -> Result<CertificateParams> {
        let mut params = params("Plimsoll", &[], 7300)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(params)
    }

    /// A certificate for a server and client of these names or addresses, good for so many days.
    pub fn issue(&self, names: &[&str], days: i32) -> Result<Issued> {
        let (mut params, key) = (params(names.first().unwrap_or(&""), names, days)?, KeyPair::generate()?);
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        Ok(Issued { certificate: params.signed_by(&key, &self.issuer)?.pem(), key: key.serialize_pem() })
    }
}

/// It starts the day before, because clocks differ.
fn params(common_name: &str, names: &[&str], days: i32) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(names.iter().map(|name| (*name).to_owned()).collect::<Vec<_>>())?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    [params.not_before, params.not_after] = [-1, days].map(|days| {
        let date = (Timestamp::from(plimsoll_runtime::now()) + DAY * days).to_zoned(TimeZone::UTC).date();
        rcgen::date_time_ymd(date.year().into(), date.month() as u8, date.day() as u8)
    });
    Ok(params)
}
