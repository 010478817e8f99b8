(** The phases that signals and waits claim are the real ones, by induction on the history ([phases_right]). *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Async.RoutesSound Async.Certificate.
Import ListNotations.
Local Open Scope Z_scope.

Lemma sum_app weight l l' : sum_of weight (l ++ l') = sum_of weight l + sum_of weight l'.
Proof. induction l as [| x l IH]; cbn; fold (sum_of weight); lia. Qed.

Lemma sum_cons weight x l : sum_of weight (x :: l) = weight (fst x) + sum_of weight l.
Proof. reflexivity. Qed.

Lemma sum_positive weight l : (forall x, In x l -> 0 <= weight (fst x)) ->
  0 <= sum_of weight l /\ (sum_of weight l = 0 -> forall x, In x l -> weight (fst x) = 0).
Proof.
  induction l as [| x l IH]; [easy|]. rewrite sum_cons. intros All. destruct IH as [? Zero]; [auto with datatypes|].
  pose proof (All x (or_introl eq_refl)). split; [lia|]. intros ? y [<- |]; [lia | apply Zero; [lia | assumption]].
Qed.

Lemma sum_negative weight l : (forall x, In x l -> weight (fst x) < 0) -> l = [] \/ sum_of weight l < 0.
Proof.
  induction l as [| x l IH]; [auto | right]. rewrite sum_cons. pose proof (H x (or_introl eq_refl)).
  destruct IH as [-> |]; [auto with datatypes | cbn | ]; lia.
Qed.

Lemma sum_abs weight l : Z.abs (sum_of weight l) <= sum_of (fun p => Z.abs (weight p)) l.
Proof. induction l as [| x l IH]; [easy|]. rewrite !sum_cons. lia. Qed.

Lemma in_roster ps p r : In (p, r) (roster ps) <-> In p ps /\ In r (ranks_of p).
Proof.
  unfold roster. rewrite in_flat_map. split; [now intros (? & ? & (? & [= <- <-] & ?)%in_map_iff)|].
  intros []. eauto using in_map.
Qed.

Lemma split_unique {T} (e : T) later : forall past later' past',
  NoDup (later ++ e :: past) -> later ++ e :: past = later' ++ e :: past' -> past = past'.
Proof.
  induction later as [| a later IH]; intros past [| b later'] past' Once [=]; subst; inversion Once as [| ? ? Fresh];
    subst;
    eauto; destruct Fresh; auto using in_elt.
Qed.

Section Phases.
  Variables (A : asynchrony) (C : counting) (families : list gate_family) (k : kernel) (X : execution) (history :
    list event).
  Hypothesis runs_so : executes_asynchronously A X history k.
  Hypothesis made_well : forall F, In F families -> well_made F = true.

  Local Notation leads := (leads A X history).
  Local Notation finds := (finds X history).
  Local Notation claimed := (phase_of C X).
  Local Notation round := Gates.round.
  Local Notation supplied := (supplied A C families X history).
  Local Notation "e 'is' such" := (does such (shape_at X e) = true) (at level 70).
  Let executed : executes X k := base_executes _ _ _ _ runs_so.
  Let over := waits_over _ _ _ _ runs_so.

  Definition ready (e : event) : Prop := forall w, leads false w e -> supplied w.
  Definition bytes_in (g : gate) (phase : Z) (p : part) : Z := gate_value X g phase (bytes_each p).

  Definition roster_at (F : gate_family) (g : gate) (phase : Z) : list (part * Z) :=
    roster (filter (takes_part X g phase) (parts F)).

  Lemma in_roster_at F g phase p r :
    In (p, r) (roster_at F g phase) <-> In p (parts F) /\ takes_part X g phase p = true /\ In r (ranks_of p).
  Proof. unfold roster_at. rewrite in_roster, filter_In. tauto. Qed.

  Definition traffic (F : gate_family) (g : gate) (phase : Z) : Z :=
    sum_of (fun p => Z.abs (bytes_in g phase p)) (roster_at F g phase).

  Definition balanced (F : gate_family) (g : gate) (phase : Z) : Prop :=
    sum_of arrivals_each (roster_at F g phase) = total F /\ sum_of (bytes_in g phase) (roster_at F g phase) = 0 /\
    forall p, In p (parts F) -> 0 < arrivals_each p \/ bytes_in g phase p < 0.

  Definition fits_in (F : gate_family) (g : gate) (e : event) (op : operation) : Prop :=
    match op with
    | Open _ => operand X e 2 = total F
    | Signal _ _ _ leaving =>
        leaving = false /\ 0 <= claimed e /\ balanced F g (claimed e) /\
        (operand X e 3 = 0 \/ traffic F g (claimed e) <= 2 * largest_count) /\
        exists p r, In (p, r) (roster_at F g (claimed e)) /\ occupies C X e g (claimed e) p r /\
          operand X e 2 = amount_given F p /\ operand X e 3 = bytes_in g (claimed e) p
    | Await _ _ true => operand X e 2 = claimed e mod 2
    | _ => True
    end.

  (** What the obligations show of an operation, given that the waits before it were what they claim. *)
  Record as_claimed (e : event) (op : operation) (g : gate) : Prop := {
    has_family : exists F, In F families /\ in_family F g;
    fits_families : forall F, In F families -> in_family F g -> fits_in F g e op;
    takes_turn : match op with
      | Signal _ _ _ _ | Await _ _ true =>
          1 <= claimed e -> exists w, w is is_wait /\ gate_at X w = Some g /\ claimed e - 1 <= claimed w /\
            leads false w e
      | Await _ _ false => exists own, latest_arrival X g e own /\ claimed own = claimed e
      | _ => True
      end;
    was_opened : is_opening op = false -> gate_of g <> Named ->
      exists o, o is is_opening /\ gate_at X o = Some g /\ leads false o e;
    others : forall f, gate_at X f = Some g -> e <> f ->
      match op with Open _ => ~ f is is_opening | Close _ => leads false f e | _ => True end
  }.

  Hypothesis claims : forall e op g, operation_at X e = Some op -> gate_at X e = Some g -> ready e -> as_claimed e op g.

  (** * The invariant *)

  Definition filled (past : list event) (g : gate) (phase : Z) (x : part * Z) : Prop :=
    exists s sent, In s past /\ finds s g sent /\ round sent = phase /\ s is is_signal /\
      occupies C X s g phase (fst x) (snd x).

  Definition waits_below (past : list event) (g : gate) (limit : Z) : Prop :=
    forall w, In w past -> gate_at X w = Some g -> w is is_wait -> claimed w < limit.

  Definition tallied (past : list event) (F : gate_family) (g : gate) (phase arrived_ owed : Z) : Prop :=
    let all := roster_at F g phase in
    (forall earlier x, 0 <= earlier < phase -> In x (roster_at F g earlier) -> filled past g earlier x) /\
    exists remaining, incl remaining all /\ arrived_ + sum_of arrivals_each remaining = sum_of arrivals_each all /\
      owed + sum_of (bytes_in g phase) remaining = sum_of (bytes_in g phase) all /\
      Z.abs owed + sum_of (fun p => Z.abs (bytes_in g phase p)) remaining <= traffic F g phase /\
      forall x, In x all -> In x remaining \/ filled past g phase x.

  Record agrees (past : list event) (F : gate_family) (g : gate) (s : gate_state) : Prop := {
    never_reopened : phase s = round s /\ 0 <= round s /\ leavers s = 0;
    expects_total : match gate_of g with
      | Named => arrived s = 0 \/ expected s = total F
      | InMemory _ => forall e, In e past -> gate_at X e = Some g -> is_open s = true /\ expected s = total F
      end;
    waits_behind : waits_below past g (round s);
    unobserved : observed s = false -> 0 < round s /\ waits_below past g (round s - 1);
    counted_in : tallied past F g (round s) (arrived s) (owed_bytes s)
  }.

  Definition still_open (past : list event) (g : gate) : Prop :=
    forall e id, In e past -> gate_at X e = Some g -> operation_at X e <> Some (Close id).

  Definition went_as_claimed (e : event) : Prop := forall op g s, operation_at X e = Some op -> finds e g s ->
    allowed op (operand X e 2) (operand X e 3) s (gate_offset g) /\
    (is_signal op = true -> round s = claimed e) /\ (is_wait op = true -> claimed e < round s /\ supplied e).

  Definition invariant (past : list event) : Prop :=
    Forall went_as_claimed past /\ forall F g, In F families -> in_family F g -> still_open past g ->
      agrees past F g (state_after X past g).

  Lemma does_iff such e op : operation_at X e = Some op -> does such (shape_at X e) = such op.
  Proof. rewrite operation_shape. destruct (shape_at X e); try discriminate. now intros [= ->]. Qed.

  Lemma gate_operation e g : gate_at X e = Some g -> exists op, operation_at X e = Some op /\
    gate_kind_of op = Some (gate_of g).
  Proof.
    rewrite gate_inverse, operation_shape. intros [Kind _]. destruct (shape_at X e); try discriminate. cbn. eauto.
  Qed.

  Lemma filled_later e past g phase x : filled past g phase x -> filled (e :: past) g phase x.
  Proof. intros (s & sent & ? & ?). exists s, sent. auto using in_cons. Qed.

  Lemma tallied_later e past F g phase a o : tallied past F g phase a o -> tallied (e :: past) F g phase a o.
  Proof.
    intros (Complete & remaining & ? & ? & ? & ? & Rest). split; [auto using filled_later|]. exists remaining.
    repeat split; try assumption. intros x []%Rest; auto using filled_later.
  Qed.

  Lemma tallied_afresh past F g phase :
    (forall earlier x, 0 <= earlier < phase -> In x (roster_at F g earlier) -> filled past g earlier x) ->
    tallied past F g phase 0 0.
  Proof. split; [assumption|]. exists (roster_at F g phase). auto 6 using incl_refl, Z.le_refl. Qed.

  Lemma waits_below_later e past g limit : waits_below past g limit ->
    (gate_at X e = Some g -> e is is_wait -> claimed e < limit) ->
    waits_below (e :: past) g limit.
  Proof. intros Older New w [<- |]; auto. Qed.

  Lemma untouched past g : (forall e, In e past -> gate_at X e <> Some g) -> state_after X past g = unopened.
  Proof.
    induction past as [| e past IH]; [reflexivity|]. intros None. cbn [state_after]. rewrite IH by auto using in_cons.
    destruct (operation_at X e), (gate_at X e) as [its|] eqn:Gate; try reflexivity.
    destruct (gate_eq_dec its g) as [->|]; [now destruct (None e (or_introl eq_refl)) | reflexivity].
  Qed.

  Lemma right_supplied w g : went_as_claimed w -> In w history -> gate_at X w = Some g -> supplied w.
  Proof.
    intros Right (later & past & Split)%in_split Gate F g' p r ? ? ? Waits.
    destruct (gate_operation _ _ Gate) as (op & Operation & _).
    eapply (Right op g _ Operation); eauto; [split; eauto | now rewrite <- (does_iff _ _ _ Operation)].
  Qed.

  Lemma ready_when later e past : history = later ++ e :: past -> Forall went_as_claimed past -> ready e.
  Proof.
    intros Split Right w Leads F g p r Listed Family Gate.
    assert (Earlier : In w past) by (eapply history_in_order; eauto; congruence). rewrite Forall_forall in Right.
    eapply right_supplied; eauto. rewrite Split. auto using in_or_app, in_cons.
  Qed.

  (** * One step *)

  Section Step.
    Variables (later past : list event) (e : event) (op : operation) (g : gate).
    Hypothesis split : history = later ++ e :: past.
    Hypothesis so_far : invariant past.
    Hypothesis operation : operation_at X e = Some op.
    Hypothesis at_gate_ : gate_at X e = Some g.

    Let claim := claims e op g operation at_gate_ (ready_when _ _ _ split (proj1 so_far)).
    Local Notation s := (state_after X past g).

    Lemma is_new : ~ In e past.
    Proof.
      pose proof (once_each _ _ _ over) as Once. rewrite split in Once. apply NoDup_remove_2 in Once.
      auto using in_or_app.
    Qed.

    Lemma finds_here : finds e g s.
    Proof. split; eauto. Qed.

    Lemma came_before f its : gate_at X f = Some its -> leads false f e -> In f past.
    Proof. intros. eapply history_in_order; eauto. congruence. Qed.

    Lemma in_past f : In f past -> ready f /\ forall x its, gate_at X x = Some its -> leads false x f -> In x past.
    Proof.
      intros (between & older & Past)%in_split. pose proof (proj1 so_far) as Right.
      assert (Split : history = (later ++ e :: between) ++ f :: older) by now rewrite split, Past, <- app_assoc.
      rewrite Past in Right |- *. split;
        [apply (ready_when _ _ _ Split); now apply Forall_app, proj2, Forall_inv_tail in Right|].
      intros. apply in_or_app. do 2 right. eapply history_in_order; eauto. congruence.
    Qed.

    Lemma not_closed : still_open past g.
    Proof.
      intros f id Earlier Gate Closes. destruct (in_past f Earlier) as [Ready Before].
      apply is_new, (Before _ _ at_gate_).
      apply (others _ _ _ (claims _ _ _ Closes Gate Ready) e at_gate_). intros ->. now apply is_new.
    Qed.

    Lemma first_to_open : is_opening op = true -> forall f, In f past -> gate_at X f <> Some g.
    Proof.
      intros Opens f Earlier Gate. destruct (gate_operation _ _ at_gate_) as (op' & Same & Kind).
      replace op' with op in Kind by congruence. destruct (gate_operation _ _ Gate) as (its & Operation & _).
      assert (exists o, In o past /\ o is is_opening /\ gate_at X o = Some g) as (o & Listed & Opening & Same').
      { destruct (is_opening its) eqn:Is; [exists f; now rewrite (does_iff _ _ _ Operation)|].
        destruct (in_past f Earlier) as [Ready Before].
        destruct (was_opened _ _ _ (claims _ _ _ Operation Gate Ready) Is) as (o & ? & ? & ?); [| eauto].
        destruct op; try discriminate. cbn in Kind. congruence. }
      assert (Differs : e <> o) by (pose proof is_new; congruence).
      generalize Opens, (others _ _ _ claim o Same' Differs). now case op.
    Qed.

    Variable F : gate_family.
    Hypotheses (listed : In F families) (belongs_ : in_family F g).
    Let before : agrees past F g s := proj2 so_far F g listed belongs_ not_closed.

    Lemma open_now : is_opening op = false -> gate_of g <> Named -> is_open s = true /\ expected s = total F.
    Proof.
      intros Other Kind. destruct (was_opened _ _ _ claim Other Kind) as (o & _ & Gate & Leads).
      generalize (expects_total _ _ _ _ before). destruct (gate_of g); [easy | eauto using came_before].
    Qed.

    Lemma kind_of_op : gate_kind_of op = Some (gate_of g).
    Proof. destruct (gate_operation _ _ at_gate_) as (? & ? & ?). congruence. Qed.

    Lemma not_ahead : (1 <= claimed e -> exists w, w is is_wait /\ gate_at X w = Some g /\ claimed e - 1 <= claimed w /\
      leads false w e) ->
      claimed e <= round s /\ (claimed e = round s -> observed s = true).
    Proof.
      intros Turn. destruct before as [(_ & ? & _) _ Behind Unobserved _].
      destruct (Z_lt_dec (claimed e) 1); [split; [lia | destruct (observed s); intuition lia]|].
      destruct Turn as (w & Waits & Gate & ? & Earlier%(came_before _ g)); [lia | | assumption].
      specialize (Behind w Earlier Gate Waits). split; [lia|]. destruct (observed s); [easy|].
      pose proof (proj2 (Unobserved eq_refl) w Earlier Gate Waits). lia.
    Qed.

    Lemma wait_behind kind q by_parity : op = Await kind q by_parity ->
      allowed op (operand X e 2) (operand X e 3) s (gate_offset g) /\ claimed e < round s.
    Proof.
      intros Waits. pose proof kind_of_op as Kind. pose proof open_now as Open.
      pose proof (takes_turn _ _ _ claim) as Turn.
      pose proof (fits_families _ _ _ claim F listed belongs_) as Fits. pose proof operation as Operation.
      rewrite Waits in *.
      assert (Allowed : forall a b c, allowed (Await kind q by_parity) a b s c)
        by (injection Kind as ->; destruct (gate_of g); [easy | intros; now apply Open]).
      split; [auto|]. pose proof (gate_waits_over _ _ _ over _ _ _ _ _ _ Operation finds_here (Allowed 0 0 0))
        as Through.
      destruct by_parity; cbn in Through, Fits.
      - apply not_ahead, proj1 in Turn. destruct (never_reopened _ _ _ _ before) as [Same _].
        assert (claimed e <> round s) by congruence. lia.
      - destruct Turn as (own & Latest & <-). pose proof Latest as [[(Gate & ? & ? & ? & Signals) Order] _].
        assert (Earlier : In own past).
        { apply (came_before _ _ Gate), po_leads; [| assumption]. intros (? & ? & ? & ? & ?). congruence. }
        pose proof (proj1 (Forall_forall _ _) (proj1 so_far) _ Earlier) as Right.
        apply in_split in Earlier as (between & older & Past).
        assert (Finds : finds own g (state_after X older g))
          by (split; [assumption|]; exists (later ++ e :: between), older; now rewrite split, Past, <- app_assoc).
        rewrite <- (proj1 (proj2 (Right _ _ _ Signals Finds))) by reflexivity. eauto.
    Qed.

    Lemma wait_supplied kind q by_parity p r : op = Await kind q by_parity -> 0 <= claimed e ->
      In (p, r) (roster_at F g (claimed e)) ->
      exists signal, passes_gate X history signal e /\ occupies C X signal g (claimed e) p r.
    Proof.
      intros Waits Counts Member. destruct (wait_behind _ _ _ Waits) as [_ Behind].
      destruct (proj1 (counted_in _ _ _ _ before) (claimed e) _ (conj Counts Behind) Member)
        as (signal & sent & _ & Finds & Round & Signals & Occupies).
      exists signal. split; [| assumption]. destruct (gate_operation _ _ (proj1 Finds)) as (its & Operation & Kind).
      rewrite (does_iff _ _ _ Operation) in Signals.
      destruct its as [| | kind' q' after leaving | | | | | | | |]; try discriminate.
      pose proof kind_of_op as Own. pose proof (takes_turn _ _ _ claim) as Turn. pose proof operation as Operation'.
      rewrite Waits in *. replace kind' with kind in * by (cbn in *; congruence).
      exists g, kind, q', q, after, leaving, by_parity, sent, s.
      repeat apply conj; try easy; [apply Finds | apply Finds | eauto | lia |].
      intros ->. destruct Turn as (own & Latest & Same). pose proof Latest as [[(Gate & ? & ? & ? & Arrives) Order] _].
      assert (Earlier : In own past).
      { apply (came_before _ _ Gate), po_leads; [| assumption]. intros (? & ? & ? & ? & ?). congruence. }
      pose proof (proj1 (Forall_forall _ _) (proj1 so_far) _ Earlier) as Right.
      apply in_split in Earlier as (between & older & Past).
      assert (Finds' : finds own g (state_after X older g))
        by (split; [assumption|]; exists (later ++ e :: between), older; now rewrite split, Past, <- app_assoc).
      exists own, (state_after X older g). rewrite (proj1 (proj2 (Right _ _ _ Arrives Finds'))) by reflexivity.
      do 2 (split; [assumption|]). congruence.
    Qed.

    Lemma shares_nonneg n l : incl l (roster_at F g n) -> forall x, In x l -> 0 <= arrivals_each (fst x).
    Proof.
      intros Within [p r] [Part _]%Within%in_roster_at. pose proof (made_well _ listed) as Made.
      unfold well_made in Made.
      rewrite !andb_true_iff, forallb_forall in Made. now apply Z.leb_le, Made.
    Qed.

    (** The signal takes its own entry off those that remain. *)
    Lemma signal_counted p r : let n := claimed e in
      is_signal op = true -> 0 <= n <= round s -> balanced F g n -> In (p, r) (roster_at F g n) ->
      occupies C X e g n p r ->
      round s = n /\ arrived s + arrivals_each p <= total F /\
      2 * Z.abs (owed_bytes s + bytes_in g n p) <= traffic F g n /\
      let a := arrived s + arrivals_each p in let owed := owed_bytes s + bytes_in g n p in
      if (a =? total F) && (owed =? 0) then tallied (e :: past) F g (n + 1) 0 0 else tallied (e :: past) F g n a owed.
    Proof.
      intros n Signals Range (Total & Balance & Signs) Member Occupies.
      assert (Unfilled : ~ filled past g n (p, r)).
      { intros (other & _ & Earlier & _ & _ & _ & ? & ? & ? & ?). destruct Occupies as (? & ? & ? & ?).
        cbn [fst snd] in *.
        apply is_new. replace e with other; [assumption|]. apply (count_injective C X (part_stream p)); try congruence.
        apply (one_thread_iff k X executed); eauto using selected_happens. split; congruence. }
      destruct (counted_in _ _ _ _ before) as (Complete & remaining & Within & Arrived & Owed & Moved & Rest).
      assert (Round : round s = n) by (destruct (Z.eq_dec (round s) n);
        [assumption | destruct Unfilled; apply Complete; [lia | assumption]]).
      rewrite Round in *. destruct (Rest _ Member) as [(l & l' & ->)%in_split |]; [| contradiction].
      assert (Within' : incl (l ++ l') (roster_at F g n)) by (intros x [|]%in_app_or; auto with datatypes).
      assert (Rest' : forall x, In x (roster_at F g n) -> In x (l ++ l') \/ filled (e :: past) g n x).
      { intros x [[-> |]%in_elt_inv |]%Rest; auto using filled_later. right. exists e, s.
        rewrite (does_iff _ _ _ operation). auto 6 using finds_here, in_eq. }
      rewrite sum_app, sum_cons in Arrived, Owed, Moved. cbn [fst] in Arrived, Owed, Moved.
      pose proof (sum_abs (bytes_in g n) l). pose proof (sum_abs (bytes_in g n) l').
      destruct (sum_positive _ _ (shares_nonneg _ _ Within')) as [Nonneg Zero]. rewrite sum_app in Nonneg, Zero.
      split; [reflexivity|]. do 2 (split; [lia|]). cbn zeta. destruct (_ && _) eqn:Completes.
      - rewrite andb_true_iff, !Z.eqb_eq in Completes. apply tallied_afresh. intros earlier x ? Listed.
        destruct (Z.eq_dec earlier n) as [-> |]; [| apply filled_later, Complete; [lia | assumption]].
        destruct (sum_negative (bytes_in g n) (l ++ l')) as [Empty | Negative]; [| | rewrite sum_app in Negative; lia].
        + intros [q ?] Remains. specialize (Zero ltac:(lia) _ Remains).
          apply Within', in_roster_at in Remains as [?%Signs _].
          cbn [fst] in *. lia.
        + rewrite Empty in Rest'. now destruct (Rest' x Listed).
      - split; [auto using filled_later|]. exists (l ++ l'). rewrite !sum_app. repeat split; (assumption || lia).
    Qed.

    Lemma signal_step kind q after leaving : op = Signal kind q after leaving ->
      allowed op (operand X e 2) (operand X e 3) s (gate_offset g) /\ round s = claimed e /\
      agrees (e :: past) F g (effect op (operand X e 2) (operand X e 3) s).
    Proof.
      intros Signals. pose proof kind_of_op as Kind. pose proof open_now as Open. pose proof signal_counted as Counted.
      pose proof (takes_turn _ _ _ claim) as Turn. pose proof (fits_families _ _ _ claim F listed belongs_) as Fits.
      pose proof (does_iff is_wait _ _ operation) as NoWait. rewrite Signals in *.
      destruct Fits as (-> & ? & Balanced & Limit & p & r & Member & Occupies & -> & Bytes). rewrite Bytes in *.
      apply not_ahead in Turn as [? Observed].
      destruct (Counted p r) as (Round & Room & Moved & Tallied); try easy. clear Counted. cbn zeta in Tallied.
      destruct before as [(Phase & ? & Leavers) Expects Behind Unobserved _]. pose proof (made_well _ listed) as Made.
      unfold well_made, amount_given in *. pose proof belongs_ as (Same & Range & _). injection Kind as ->.
      rewrite <- Same in *.
      assert (Counts : forall s', s' = count_in (bytes_in g (claimed e) p) s (total F) (arrivals_each p) 0 ->
        (gate_of g <> Named -> is_open s = true) -> agrees (e :: past) F g s').
      { intros ? -> Opened. unfold count_in. rewrite <- Round in Tallied |- *.
        destruct (_ && _); split; cbn; try (assumption || lia).
        1, 4: revert Opened; case (gate_of g); intros; [auto | split; [now apply Opened | lia]].
        all: try intros Unseen; try split; try lia; try now apply Unobserved.
        all: apply waits_below_later; [| now rewrite NoWait]; try now apply Unobserved.
        all: intros w Earlier Gate Waits; specialize (Behind w Earlier Gate Waits); lia. }
      destruct (gate_of g); cbn [allowed effect].
      - rewrite !andb_true_iff, !forallb_forall in Made. destruct Made as [[[_ ?] _] [[[One ?] ?] ?]].
        apply in_roster_at in Member as [Each%One%Z.eqb_eq _]. split; [lia|]. split; [assumption|].
        apply Counts; [now rewrite Each | easy].
      - destruct Open as [Opened Expected]; try easy. rewrite Expected, Leavers.
        split; [repeat split; auto; lia | auto].
    Qed.

    Lemma agrees_on : still_open (e :: past) g -> agrees (e :: past) F g (effect op (operand X e 2) (operand X e 3) s).
    Proof.
      intros Open. pose proof kind_of_op as Kind. pose proof signal_step as Signal. pose proof wait_behind as Wait.
      pose proof first_to_open as First. pose proof open_now as Opened. pose proof operation as Operation.
      pose proof (fits_families _ _ _ claim F listed belongs_) as Fits.
      pose proof (does_iff is_wait _ _ operation) as Waits.
      destruct before as [? Expects Behind _ Tallied]. destruct op; try discriminate.
      - rewrite (untouched past g) in * by auto. injection Kind as Kind. split; cbn; rewrite <- ?Kind; try easy.
        + apply waits_below_later; [assumption | now rewrite Waits].
        + now apply tallied_later.
      - now destruct (Open e id (or_introl eq_refl)).
      - now eapply Signal.
      - split; cbn; try easy; [| apply waits_below_later; [assumption | intros; now eapply Wait]
          | now apply tallied_later].
        destruct (gate_of g); [assumption | intros; now apply Opened].
    Qed.

    Lemma right_here : allowed op (operand X e 2) (operand X e 3) s (gate_offset g) /\
      (is_signal op = true -> round s = claimed e) /\ (is_wait op = true -> claimed e < round s).
    Proof.
      pose proof kind_of_op as Kind. pose proof signal_step as Signal. pose proof wait_behind as Wait.
      pose proof first_to_open as First. pose proof open_now as Opened.
      pose proof (fits_families _ _ _ claim F listed belongs_) as Fits. destruct op; try discriminate.
      - rewrite (untouched past g) by auto. pose proof (made_well _ listed) as Made. unfold well_made in Made.
        rewrite !andb_true_iff in Made. cbn [fits_in allowed] in *. repeat split; try easy; lia.
      - injection Kind as Kind. split; [apply Opened; [reflexivity | congruence] | easy].
      - now destruct (Signal _ _ _ _ eq_refl) as (? & ? & _).
      - now destruct (Wait _ _ _ eq_refl).
    Qed.
  End Step.

  Lemma invariant_holds past : forall later, history = later ++ past -> invariant past.
  Proof.
    induction past as [| e past IH]; intros later Split.
    { split; [constructor|]. intros F g _ _ _. split; cbn; try easy; [destruct (gate_of g); now auto|].
      apply tallied_afresh. lia. }
    assert (Before : invariant past) by (apply (IH (later ++ [e])); now rewrite <- app_assoc).
    destruct (gate_at X e) as [g|] eqn:Gate;
      [| destruct (only_gates _ _ _ over e); [rewrite Split; apply in_elt | assumption]].
    destruct (gate_operation _ _ Gate) as (op & Operation & _). split.
    - constructor; [| apply Before]. intros op' g' s Same (Gate' & later' & past' & Split' & ->).
      replace op' with op by congruence. replace g' with g by congruence.
      replace past' with past by (apply (split_unique e later _ later'); [rewrite <- Split; apply over | congruence]).
      destruct (has_family _ _ _ (claims _ _ _ Operation Gate (ready_when _ _ _ Split (proj1 Before))))
        as (F & Listed & Belongs).
      destruct (right_here _ _ _ _ _ Split Before Operation Gate F Listed Belongs) as (? & ? & ?). repeat split; auto.
      intros F' its p r Listed' Belongs' Its _ Counts Part Rank Active. replace its with g in * by congruence.
      destruct op; try discriminate.
      destruct (wait_supplied _ _ _ _ _ Split Before Operation Gate F' Listed' Belongs' _ _ _ p r eq_refl Counts)
        as (signal & ? & ?);
        [now apply in_roster_at|]. exists signal. split; [now left | assumption].
    - intros F its Listed Belongs Open. cbn [state_after]. rewrite Operation, Gate.
      destruct (gate_eq_dec g its) as [<- | Other]; [eapply agrees_on; eassumption|].
      destruct (proj2 Before F its Listed Belongs) as [? Expects ? Unobserved ?];
        [intros f id ?; apply Open; now right|].
      assert (Below : forall limit, waits_below past its limit -> waits_below (e :: past) its limit)
        by (intros; apply waits_below_later; [assumption | congruence]).
      split; auto using tallied_later; [| intros []%Unobserved; auto].
      destruct (gate_of its); [assumption|]. intros f [<- |]; [congruence | eauto].
  Qed.

  Theorem phases_right : (forall e, In e history -> went_as_claimed e) /\ forall w, supplied w.
  Proof.
    pose proof (proj1 (Forall_forall _ _) (proj1 (invariant_holds history [] eq_refl))) as Right. split; [assumption|].
    intros w F g p r Listed Belongs Gate Waits.
    destruct (all_effective _ _ _ over w) as [Deferred%deferred_shape |]; [congruence | |].
    - now destruct (shape_at X w) as [| ? [] | | | |].
    - eapply right_supplied; eauto.
  Qed.
End Phases.
