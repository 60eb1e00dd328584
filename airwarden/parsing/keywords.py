"""The words that files use for variables, roles and flags. To support another spelling, add it here.

Every entry is stored, and must be looked up, in the form that `normalize_token` returns.
"""

from airwarden.domain.text import normalize_token


def _build_token_set(words: str) -> frozenset[str]:
    return frozenset(map(normalize_token, words.split()))


def _index_synonyms(synonyms_by_name: dict[str, str]) -> dict[str, str]:
    """Map each name, and each of its space-separated synonyms, to that name."""
    return {
        token: name for name, synonyms in synonyms_by_name.items() for token in _build_token_set(f"{name} {synonyms}")
    }


VARIABLE_BY_TOKEN = _index_synonyms(
    {
        "pm25": """fsp fine_particles fine_suspended_particulates fine_particulate_matter mp25 particules_fines_pm25
            particulas_inalaveis_finas 细颗粒物 細懸浮微粒 微小粒子状物質 초미세먼지 рм25""",
        "pm10": """rsp respirable_suspended_particulates pm10_total_0_10um_stp mp10 particulas_inalaveis
            可吸入颗粒物 懸浮微粒 미세먼지 рм10""",
        "o3": "ozone ozon ozono ozonio otsoni озон о3 臭氧 オゾン 光化学オキシダント 오존 โอโซน",
        "no2": """nitrogen_dioxide stickstoffdioxid dioxyde_dazote dioxido_de_nitrogeno dioxido_de_nitrogenio
            dioxido_de_azoto dioxid_de_nitrogen biossido_di_azoto stikstofdioxide dwutlenek_azotu oxid_dusicity
            azot_dioksit kvavedioxid nitrogendioksid typpidioksidi диоксид_азота 二氧化氮 二酸化窒素 이산화질소""",
        "so2": """sulphur_dioxide sulfur_dioxide schwefeldioxid dioxyde_de_soufre dioxido_de_azufre dioxido_de_enxofre
            dioxid_de_sofre biossido_di_zolfo zwaveldioxide dwutlenek_siarki oxid_siricity kukurt_dioksit svaveldioxid
            svoveldioksid rikkidioksidi диоксид_серы 二氧化硫 二酸化硫黄 아황산가스 이산화황""",
        "co": """carbon_monoxide kohlenmonoxid monoxyde_de_carbone monoxido_de_carbono monoxid_de_carboni
            monossido_di_carbonio koolmonoxide tlenek_wegla oxid_uhelnaty karbon_monoksit kolmonoxid оксид_углерода
            一氧化碳 一酸化炭素 일산화탄소""",
        "no": """nitric_oxide nitrogen_monoxide stickstoffmonoxid monoxyde_dazote monoxido_de_nitrogeno oxido_nitrico
            monoxido_de_nitrogenio monossido_di_azoto stikstofmonoxide tlenek_azotu оксид_азота 一氧化氮 一酸化窒素""",
        "nox": """nitrogen_oxides oxides_of_nitrogen nitrogen_oxides_as_nitrogen_dioxide nox_as_no2 stickoxide
            stickstoffoxide oxydes_dazote oxidos_de_nitrogeno oxidos_de_nitrogenio ossidi_di_azoto stikstofoxiden
            tlenki_azotu 氮氧化物 窒素酸化物""",
        "nh3": "ammonia ammoniak ammoniac amoniaco ammoniaca аммиак",
        "temperature": """temp air_temp air_temperature ambient_temperature outdoor_temperature amb_temp air_tc t2m tmp
            temperatur lufttemperatur temperatura temperatura_do_ar temperatuur sıcaklık hava_sıcaklıgı температура
            温度 溫度 气温 氣溫 気温 기온 온도 อุณหภูมิ""",
        "dew_point": """dewp dewpt dew_point_temp dew_point_temperature taupunkt point_de_rosee punto_de_rocio
            ponto_de_orvalho точка_росы 露点 露点温度 이슬점온도""",
        "humidity": """rh relative_humidity rel_humidity rel_hum rhum hum humi humid luftfeuchte relative_luftfeuchte
            luftfeuchtigkeit humidite humidite_relative humedad humedad_relativa ur umidade umidade_relativa
            umidade_relativa_do_ar umidita umidita_relativa luchtvochtigheid wilgotnosc bagıl_nem влажность
            湿度 相对湿度 相對濕度 습도""",
        "cloud_cover": "cloud bewolkung nebulosite nubosidad",
        "pressure": """pres press stn_press air_pressure surface_pressure barometric_pressure atmospheric_pressure
            luftdruck pression presion presion_atmosferica pressao pressao_atmosferica pressione luchtdruk cisnienie
            hava_basıncı давление 气压 氣壓 気圧 기압""",
        "wind_speed": """wspm ws wind_spd wspd wsp wind_speed_resultant wind_speed_v wind_speed_s windgeschwindigkeit
            vitesse_du_vent velocidad_del_viento velocidad_viento velocidade_do_vento velocita_vento windsnelheid
            predkosc_wiatru ruzgar_hızı скорость_ветра 风速 風速 풍속""",
        "wind_direction": """wd wind_dir wdir wdr wind_direc wind_direction_resultant wind_dir_v wind_dir_s windrichtung
            direction_du_vent direccion_del_viento direccion_viento direcao_do_vento direzione_vento windrichting
            kierunek_wiatru ruzgar_yonu направление_ветра 风向 風向 풍향""",
        "precipitation": """rain precip prec rainfall prcp niederschlag precipitations precipitacion precipitacao
            precipitazione neerslag opad yagıs осадки 降水量 雨量 강수량""",
        "boundary_layer_height": "blh pblh mixing_height",
        "inversion_strength": "",
        "desert_dust": "saharan_dust mineral_dust",
        "radiation": """slr_w solar_radiation shortwave_radiation global_radiation globalstrahlung radiacion_solar
            radiacao_solar_global radiazione_globale""",
    }
)
# A role is the purpose of a column that is not a variable.
ROLE_BY_TOKEN = _index_synonyms(
    {
        "time": """datetime timestamp created_at time_of_day reading_datetime zeit uhrzeit zeitstempel zeitpunkt
            fecha_hora date_heure tijd tijdstip tid czas zaman время 时间 時間 监测时间 監測時間 日時 時刻 年月日時 일시
            측정일시 측정시간 waktu""",
        "start": """from from_date start_date start_time start_hour start_datetime datetime_from begin datetime_begin
            startzeit date_de_debut date_debut fecha_inicio fecha_inicial data_inizio data_inicio begindatumtijd
            fra_tid""",
        "end": """to to_date end_date end_time end_hour end_datetime datetime_to datetime_end endzeit date_de_fin
            date_fin fecha_fin fecha_final data_fine data_fim einddatumtijd til_tid""",
        "date": """yyyymmdd monitor_date datum mess_datum fecha data dato tarih tanggal ngay дата 日期 監測日期
            日付 年月日 날짜 측정일자 วันที่ ปี_เดือน_วัน""",
        "year": "yy yyyy jahr ano any annee anno jaar vuosi rok yıl год 年 년 연도",
        "month": "monat mes mois mese maand kuukausi miesiac месяц 月 월",
        "day": "tag dia jour giorno paiva dzien день 日 일",
        "hour": "hr hh stunde hora heure ora uur klo godzina saat час 時 时 小时 小時 시 시간 ชั่วโมง เวลา",
        "minute": "minuto",
        "issued_at": "issue_time",
        "station": """site station_name site_name location location_name local_site_name monitoring_station
            monitoring_site messstation messstelle standort nom_site nom_station estacion nombre_estacion estacio
            nom_estacio estacao nome_estacao nome_da_estacao stazione nome_stazione meetlocatie stacja stanice istasyon
            stasiun havaintoasema станция 站点 站点名称 监测点 监测点名称 測站 測站名稱 測定局 測定局名 測定局名称
            측정소 측정소명 สถานี""",
        "station_code": """stn station_id site_id site_code stationscode location_id code site_num site_number naps_id
            id_station station_number air_quality_station_eoi_code code_site code_station codigo_estacion codi_eoi
            codigo_da_estacao id_stazione codice_stazione cod_staz meetlocatie_id kod_stacji 站点编号 监测点编码
            測站編號 測定局コード 측정소코드 รหัสสถานี""",
        # The place within which a station's name or number is unique.
        "station_prefix": """state_code county_code county city municipality provincia municipio codi_provincia
            codi_municipi municipi comune commune cidade ciudad 城市""",
        # One of several instruments for a variable at a station.
        "monitor": "poc sampling_point sensors_id method_code discriminant punto_muestreo meetreeks_id",
        "parameter": """variable type value_type pollutant parameter_name species component air_pollutant id_parameter
            id_param polluant schadstoff komponente contaminante contaminant codi_contaminant magnitud parametro
            poluente inquinante wskaznik 污染物 測項 項目 항목""",
        "value": """concentration pollutant_value conc conc_hr raw_conc measurement sample_measurement wert messwert
            valeur valor registros_validados registros_preliminares registros_no_validados result reading resultado
            lectura mesure concentracion concentracao valore waarde wartosc deger значение 浓度 濃度 數值
            測定値 측정값""",
        "unit": """units conc_unit units_of_measure unit_of_measurement item_unit einheit unite unite_de_mesure unidad
            unidades unidade unitats unita unita_misura eenheid jednostka birim 单位 單位 単位 단위""",
        "flag": "status qc qc_name qc_code qc_flag quality_flag validity valid validite validez validita stato",
        "period": "duration avg_period averaging_period averaging_time agg_type sample_duration czas_usredniania",
        "latitude": "lat latitud latitudine breedtegraad 纬度 緯度 위도",
        "longitude": "lon lng long longitud longitudine lengtegraad 经度 經度 経度 경도",
        "area": "region district zone_name",
    }
)
ROLES = frozenset(ROLE_BY_TOKEN.values())
TIME_ROLES = frozenset({"time", "start", "end", "date", "year", "month", "day", "hour", "minute"})
# How the token of an English time header starts.
ENGLISH_TIME_PATTERN = "date|time|year|month|day|hour|minute|start|end|from|to"

# Words beside a variable's name: those that do not change its meaning, and those that qualify it.
NEUTRAL_TOKENS = _build_token_set(
    """conc concentration value level mean average avg hourly hour 1h 1hr measured in principal mass total
    particulate matter 2m 10m local conditions particulates feinstaub ein stunden mittelwert stundenmittelwert
    konzentration particules moyenne horaire particulas media promedio horaria horario concentracion concentracao
    particolato polveri oraria fijnstof pyl zawieszony 浓度 濃度 농도"""
)
DAILY_TOKENS = _build_token_set("daily 24h 24hr tagesmittel tagesmittelwert journaliere diaria diario giornaliera")
HOURLY_TOKENS = _build_token_set("hourly 1h 1hr")
ROLLING_TOKENS = _build_token_set(
    "rolling running moving floating gleitend gleitender nowcast 8h 8hr glissante movil movel octohoraria 滑动 移動平均"
)
# Part of a word for a mean, in folded text.
MEAN_PATTERN = "mean|average|avg|mittel|moyenne|media|medio|gemiddel|平均|均值"
INDEX_TOKENS = _build_token_set(
    "aqi aqhi iaqi caqi eaqi daqi index indice luftqualitatsindex iqa iqar imeca ispu indeks индекс 指数 指數 지수"
)
# Words between the parts of a time column's name, as in `Fecha y hora`.
CONJUNCTION_TOKENS = _build_token_set("and und et y e i en ve и")
# A header with one of these describes its station's name or number, as `Name of monitoring station` does.
STATION_TOKENS = _build_token_set("station site messstelle estacion estacao estacio stazione stacji istasyon")
IDENTIFIER_TOKENS = _build_token_set(
    """name id code number no nr of the air quality monitoring measuring measurement sampling aqs nom de du la da di
    mesure nombre nome codigo codice clave numero denominazione nazwa adı kodu"""
)
# A column of pollutants with one of these in its header names the one that sets an index.
DOMINANT_TOKENS = _build_token_set("dominant dominante main primary critical prominent responsible 首要污染物")
# These are a month and a day only in the two columns after a year.
MONTH_ABBREVIATIONS = _build_token_set("m mm mo mon kk")
DAY_ABBREVIATIONS = _build_token_set("d dd dy pv")
MINUTE_ABBREVIATIONS = _build_token_set("mm mi mn min")  # only in the column after an hour
# Words that mark a variable's column of flags, as in `flag_pm25`.
FLAG_TOKENS = _build_token_set("flag qc qa")
# These do so only above numeric codes: a word such as `bad` may grade the air rather than the measurement.
QUALITY_TOKENS = _build_token_set("quality status calidad qualidade qualite qualita qualitat kwaliteit")
# Words that mark a sensor's corrected values, as opposed to its raw ones.
CORRECTED_TOKENS = _build_token_set("corrected calibrated")
# Units of an instrument's electrical output, as in `NO2 (mV)`.
SIGNAL_UNITS = _build_token_set("v mv volt volts ohm ohms kohm")
# Names of particles that do not give their size. `PM2` is what a comma-separated header leaves of `PM2,5`.
UNSIZED_PARTICLE_TOKENS = _build_token_set("pm pm2 part particles particulates particulate_matter particulas feinstaub")
# Headers of a database's row numbers.
ROW_ID_TOKENS = _build_token_set("id row_id object_id")

# Labels of a row or column that summarizes the others.
SUMMARY_LABELS = _build_token_set(
    "total sum mean average avg max maximum min minimum median count daily_max daily_mean std stdev "
    "data_capture mittelwert summe"
)
MAXIMUM_TOKENS = _build_token_set("max maximum maximo peak")
# A header with a pollutant and one of these holds something other than its mean concentration.
NON_CONCENTRATION_TOKENS = MAXIMUM_TOKENS | _build_token_set(
    """min minimum minimo median sum count std stdev sd percentile uncertainty error limit
    grade category flag status qc flow debi ratio forecast predicted lag id code"""
)
# Providers' quality flags.
VALID_FLAGS = _build_token_set(
    """valid ok good v p r verified unverified provisional ratified validated true yes y gultig provisorisch vorlaufig
    bereinigt ja valide oui valido validado si sim va"""
)
INVALID_FLAGS = _build_token_set(
    """invalid suspect s i missing bad false no error fault rejected calibration maintenance ungultig nein invalide
    non invalido nao"""
)

HOURS_BY_PERIOD = {
    **dict.fromkeys(_build_token_set("1h 1hr 1hour 1hours 1g h1 hour hourly 60min"), 1),
    **dict.fromkeys(_build_token_set("24h 24hr 24hour 24hours 24g d1 day daily 1day"), 24),
}
